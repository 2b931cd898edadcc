package excel

import (
	"bytes"
	"errors"
	"math"
	"strconv"

	"culvert/cdc"
	"culvert/formats/plain"
)

type cellKind uint8

const (
	cellEmpty cellKind = iota
	cellText
	cellNumber
	// cellSerial is a number that is shown as a date or time.
	cellSerial
	// cellPlain has the plain form of a boolean or a timestamp.
	cellPlain
	cellError
	cellUnsolved
)

type cell struct {
	kind  cellKind
	value []byte
}

var (
	errDamaged  = errors.New("the sheet is damaged: a cell has a reference that leads nowhere")
	errInCell   = errors.New("the cell holds an error such as #N/A; null_format can name one that means null")
	errUnsolved = errors.New("the cell has a formula but no result: open the workbook in a spreadsheet program and save it")
	errSerial   = errors.New("the cell's number is no real date or time of day")
)

// readCell adds the cell that has just started to r.row, in its place.
func (r *reader) readCell() (err error) {
	column := 0
	for _, c := range r.tokens.Attribute("r") {
		if c >= 'A' && column <= maxColumns {
			column = column*26 + int(c-'A') + 1
		}
	}
	if column == 0 {
		column = len(r.row) + 1
	}
	if column <= len(r.row) || column > maxColumns {
		return errDamaged
	}
	kind, style := string(r.tokens.Attribute("t")), 0
	if stated := r.tokens.Attribute("s"); stated != nil {
		style, _ = strconv.Atoi(string(stated))
	}
	first, formula := len(r.text), false
	if r.text, formula, err = appendContent(r.text, r.tokens); err != nil {
		return err
	}
	c := cell{cellText, r.text[first:]}
	switch {
	case kind == "inlineStr" || kind == "str":
	case len(c.value) == 0 && formula:
		c.kind = cellUnsolved
	case len(c.value) == 0:
		c.kind = cellEmpty
	case kind == "s":
		i, err := strconv.Atoi(string(c.value))
		if err != nil || i < 0 || i >= r.shared.Len() {
			return errDamaged
		}
		c.value = r.shared.Bytes(i)
	case kind == "b":
		r.text = strconv.AppendBool(r.text[:first], c.value[0] == '1' || c.value[0] == 't')
		c = cell{cellPlain, r.text[first:]}
	case kind == "d":
		c.kind = cellPlain
	case kind == "e":
		c.kind = cellError
	default:
		c.kind = cellNumber
		if style >= 0 && style < len(r.showsDate) && r.showsDate[style] {
			c.kind = cellSerial
		}
	}
	r.row = append(append(r.row, make([]cell, column-1-len(r.row))...), c)
	return nil
}

func (r *reader) addCell(v *cdc.Vector, c cell) error {
	switch kind := v.Type.Kind; {
	case c.kind == cellUnsolved:
		return errUnsolved
	case c.kind == cellText && len(c.value) == 0 && (kind == cdc.String || kind == cdc.Bytes):
		v.AppendBytes(nil)
	case c.kind == cellEmpty || r.cells.IsNull(c.value):
		v.AppendNull()
	case c.kind == cellText:
		return r.cells.Add(v, c.value)
	case c.kind == cellError:
		return errInCell
	case c.kind == cellPlain && kind == cdc.Date:
		return plain.Parse(v, bytes.TrimSuffix(c.value, []byte("T00:00:00")))
	case c.kind == cellPlain:
		return plain.Parse(v, c.value)
	case c.kind == cellSerial && (kind == cdc.String || kind >= cdc.Date):
		return r.addSerial(v, c.value)
	default:
		return addNumber(v, c.value)
	}
	return nil
}

// addNumber reads a whole number as it stands. Any other is a double, which Excel spells 1.1000000000000001 for 1.1.
func addNumber(v *cdc.Vector, number []byte) error {
	if v.Type.Kind == cdc.Float32 || v.Type.Kind == cdc.Float64 || !bytes.ContainsAny(number, ".eE") {
		return plain.Parse(v, number)
	}
	f, err := strconv.ParseFloat(string(number), 64)
	if err != nil {
		return errors.New("the cell holds no valid number")
	}
	var room [32]byte
	if err = plain.Parse(v, strconv.AppendFloat(room[:0], f, 'f', -1, 64)); err != nil {
		// A sum such as 0.1 + 0.2 is off in digits that Excel does not show.
		return plain.Parse(v, strconv.AppendFloat(room[:0], f, 'g', maxDigits, 64))
	}
	return nil
}

// addSerial reads a count of days to the millisecond, which is as fine as Excel's times are.
func (r *reader) addSerial(v *cdc.Vector, number []byte) error {
	serial, err := strconv.ParseFloat(string(number), 64)
	if err != nil || !(serial >= 0 && serial < lastSerial+1) {
		return errSerial
	}
	micros := int64(math.Round(serial*(microsPerDay/1000))) * 1000
	days, clock := micros/microsPerDay, micros%microsPerDay
	kind, n := cdc.Timestamp, clock
	switch {
	case days == 0 && (!r.from1904 || v.Type.Kind == cdc.Time || clock != 0), days == epochSerial && v.Type.Kind == cdc.Time:
		kind = cdc.Time
	case r.from1904:
		days += 1462
	case days == firstSerial-1: // 29 February 1900
		return errSerial
	case days < firstSerial:
		days++
	}
	switch {
	case (kind == cdc.Time) != (v.Type.Kind == cdc.Time) && v.Type.Kind != cdc.String:
		return errSerial
	case kind == cdc.Timestamp && clock == 0:
		kind, n = cdc.Date, days-epochSerial
	case kind == cdc.Timestamp:
		n += (days - epochSerial) * microsPerDay
	}
	var room [32]byte
	return plain.Parse(v, plain.AppendTemporal(room[:0], kind, n, plain.TimeStyle{Separator: ' '}))
}
