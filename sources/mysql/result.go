package mysql

// The rows of a snapshot come in the binary protocol, which spares the server the printing of numbers and dates.

import (
	"encoding/binary"
	"net/netip"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"culvert/cdc"
	"culvert/formats/mysqlddl"
	"culvert/formats/plain"
)

// A field is how a result holds a column.
type field struct {
	code byte
	// size is the bytes of a value, or 0 if its length comes first.
	size int
}

// fields has the types whose values are not plain bytes, by name.
var fields = map[string]field{
	"tinyint": {wire.MYSQL_TYPE_LONG, 1}, "smallint": {wire.MYSQL_TYPE_LONG, 2}, "year": {wire.MYSQL_TYPE_LONG, 2},
	"mediumint": {wire.MYSQL_TYPE_LONG, 4}, "int": {wire.MYSQL_TYPE_LONG, 4}, "bigint": {wire.MYSQL_TYPE_LONG, 8},
	"float": {wire.MYSQL_TYPE_FLOAT, 4}, "double": {wire.MYSQL_TYPE_DOUBLE, 8}, "decimal": {code: wire.MYSQL_TYPE_NEWDECIMAL},
	"date": {code: wire.MYSQL_TYPE_DATETIME}, "datetime": {code: wire.MYSQL_TYPE_DATETIME}, "timestamp": {code: wire.MYSQL_TYPE_DATETIME},
	"time": {code: wire.MYSQL_TYPE_TIME}, "bit": {code: wire.MYSQL_TYPE_BIT},
}

// selection returns what a query asks for, to get all of a column's value.
func (c *column) selection() string {
	name := mysqlddl.QuoteName(c.name)
	if c.typ.Name == "decimal" && c.typ.Unsigned {
		return name + " + 0" // drops the zeros of ZEROFILL
	}
	return name
}

// cutResult returns the values of a result's row, with nil for a null. They are valid until the next call.
func (l *layout) cutResult(row []byte) [][]byte {
	const firstBit = 8 + 2 // a header byte and two unused bits come before the nulls
	rest := row[(firstBit+len(l.columns)+7)/8:]
	l.values = l.values[:0]
	for i := range l.columns {
		var value []byte
		switch bit, size := uint(firstBit+i), l.columns[i].field.size; {
		case row[bit/8]>>(bit%8)&1 != 0:
		case size > 0:
			value, rest = rest[:size], rest[size:]
		default:
			value, rest = nextField(rest)
		}
		l.values = append(l.values, value)
	}
	return l.values
}

// readResult adds a row's values to b. After an error the caller takes them back.
func (l *layout) readResult(values [][]byte, b *cdc.Batch) (fault error) {
	for i, value := range values {
		c := &l.columns[i]
		v := c.vector(b)
		var err error
		if value == nil {
			v.AppendNull()
		} else {
			err = c.putField(v, value)
		}
		if err != nil || !c.direct {
			fault = l.settle(c, b, err, fault)
		}
	}
	l.fillAbsent(b)
	return fault
}

func (c *column) putField(v *cdc.Vector, value []byte) error {
	switch c.field.code {
	case wire.MYSQL_TYPE_LONG:
		return c.putInteger(v, value)
	case wire.MYSQL_TYPE_FLOAT, wire.MYSQL_TYPE_DOUBLE:
		putFloat(v, value)
		return nil
	case wire.MYSQL_TYPE_NEWDECIMAL:
		return plain.Parse(v, value)
	case wire.MYSQL_TYPE_DATETIME:
		return c.putMoment(v, momentOf(value))
	case wire.MYSQL_TYPE_TIME:
		return c.putTime(v, durationOf(value))
	case wire.MYSQL_TYPE_BIT:
		if v.Type.Kind == cdc.Bool {
			return putSigned(v, int64(value[0]))
		}
	}
	if c.typ.Name == "inet6" { // spelled as the binlog's bytes will be
		address, err := netip.ParseAddr(string(value))
		v.Data = address.AppendTo(v.Data)
		v.EndBytes()
		return err
	}
	return c.putBytes(v, value)
}

// printed returns a key's value as the text protocol has it.
func (c *column) printed(value []byte) []byte {
	if value == nil {
		return nil
	}
	switch c.field.code {
	case wire.MYSQL_TYPE_DATETIME:
		return c.appendMoment(nil, momentOf(value))
	case wire.MYSQL_TYPE_LONG:
		v := c.vector(nil)
		_ = c.putInteger(v, value) // only a Bool can fail, and no key is one
		return plain.Append(nil, v, 0)
	}
	return value
}

// momentOf reads a date and time, whose last parts are left out if they are zero.
func momentOf(value []byte) moment {
	var b [11]byte
	copy(b[:], value)
	return moment{year: int(binary.LittleEndian.Uint16(b[:])), month: int(b[2]), day: int(b[3]), micros: clockOf(b[4:])}
}

// durationOf reads a sign, days and a time of day, in microseconds.
func durationOf(value []byte) int64 {
	var b [12]byte
	copy(b[:], value)
	micros := int64(binary.LittleEndian.Uint32(b[1:]))*microsPerDay + clockOf(b[5:])
	if b[0] != 0 {
		return -micros
	}
	return micros
}

func clockOf(b []byte) int64 {
	return clock(int64(b[0]), int64(b[1]), int64(b[2]), int64(binary.LittleEndian.Uint32(b[3:])))
}
