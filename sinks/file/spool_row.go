package file

// The form in which rows wait. No other run reads it, so it is no part of the state's format.

import (
	"encoding/binary"
	"math"

	"culvert/cdc"
)

var le = binary.LittleEndian

// What precedes each value.
const (
	present = iota
	null
	unchanged
)

func appendRow(dst []byte, b *cdc.Batch, row int) []byte {
	info := &b.Rows[row]
	dst = le.AppendUint32(append(dst, byte(info.Kind)), info.Position.Image)
	for _, n := range [...]uint64{uint64(info.EventTime), info.Position.Epoch, info.Position.Split, info.Position.Offset} {
		dst = le.AppendUint64(dst, n)
	}
	for _, v := range b.Columns {
		dst = appendValue(dst, v, row)
	}
	return dst
}

// readRow adds the first row of src to b, and returns the rest.
func readRow(b *cdc.Batch, src []byte) []byte {
	b.Rows = append(b.Rows, cdc.RowInfo{
		Kind: cdc.RowKind(src[0]), EventTime: int64(le.Uint64(src[5:])),
		Position: cdc.Position{Image: le.Uint32(src[1:]), Epoch: le.Uint64(src[13:]), Split: le.Uint64(src[21:]), Offset: le.Uint64(src[29:])},
	})
	src = src[37:]
	for _, v := range b.Columns {
		src = readValue(v, src)
	}
	return src
}

func appendValue(dst []byte, v *cdc.Vector, row int) []byte {
	switch {
	case !v.Nulls[row]:
		dst = append(dst, present)
	case v.IsUnchanged(row):
		return append(dst, unchanged)
	default:
		return append(dst, null)
	}
	switch v.Type.Kind {
	case cdc.Float32, cdc.Float64:
		return le.AppendUint64(dst, math.Float64bits(v.Floats[row]))
	case cdc.Decimal:
		return le.AppendUint64(le.AppendUint64(dst, uint64(v.Decimals[row].Hi)), v.Decimals[row].Lo)
	case cdc.String, cdc.Bytes:
		value := v.Bytes(row)
		return append(le.AppendUint32(dst, uint32(len(value))), value...)
	case cdc.Array, cdc.Map, cdc.Row:
		start, end := row, row+1
		if v.Type.Kind != cdc.Row {
			start, end = v.Span(row)
		}
		dst = le.AppendUint32(dst, uint32(end-start))
		for i := start; i < end; i++ {
			for _, child := range v.Children {
				dst = appendValue(dst, child, i)
			}
		}
		return dst
	default:
		return le.AppendUint64(dst, uint64(v.Ints[row]))
	}
}

func readValue(v *cdc.Vector, src []byte) (rest []byte) {
	tag, src := src[0], src[1:]
	switch tag {
	case null:
		v.AppendNull()
		return src
	case unchanged:
		v.AppendUnchanged()
		return src
	}
	switch v.Type.Kind {
	case cdc.Float32, cdc.Float64:
		v.AppendFloat(math.Float64frombits(le.Uint64(src)))
		return src[8:]
	case cdc.Decimal:
		v.AppendDecimal(cdc.Int128{Hi: int64(le.Uint64(src)), Lo: le.Uint64(src[8:])})
		return src[16:]
	case cdc.String, cdc.Bytes:
		end := 4 + int(le.Uint32(src))
		v.AppendBytes(src[4:end])
		return src[end:]
	case cdc.Array, cdc.Map, cdc.Row:
		rest = src[4:]
		for range le.Uint32(src) {
			for _, child := range v.Children {
				rest = readValue(child, rest)
			}
		}
		v.EndNested()
		return rest
	default:
		v.AppendInt(int64(le.Uint64(src)))
		return src[8:]
	}
}
