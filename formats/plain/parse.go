package plain

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"culvert/cdc"
)

// Parse adds the scalar that text spells to v. It never rounds, wraps or cuts a value, except that
// floats take the nearest value and time ends at the microsecond. An error holds no part of the
// text, and leaves v as it was.
func Parse(v *cdc.Vector, text []byte) error {
	if err := parseInto(v, text); err != nil {
		return fmt.Errorf("the value is no valid %s: %w", v.Type, err)
	}
	return nil
}

var (
	errNotNumber = errors.New("want a number")
	errRange     = errors.New("it is out of range")
	errFraction  = errors.New("digits after the point would be lost")
)

func parseInto(v *cdc.Vector, text []byte) error {
	switch kind := v.Type.Kind; kind {
	case cdc.String:
		if !utf8.Valid(text) {
			return errors.New("it is not UTF-8")
		}
		v.AppendBytes(text)
	case cdc.Bytes:
		data, err := base64.StdEncoding.AppendDecode(v.Data, text)
		if err != nil {
			return errors.New("want base64")
		}
		v.Data = data
		v.EndBytes()
	case cdc.Float32, cdc.Float64:
		f, err := parseFloat(text, kind)
		if err != nil {
			return err
		}
		v.AppendFloat(f)
	case cdc.Decimal:
		n, err := ParseDecimal(text, v.Type.Precision, v.Type.Scale)
		if err != nil {
			return err
		}
		v.AppendDecimal(n)
	default:
		n, err := parseAsInt(text, kind)
		if err != nil {
			return err
		}
		v.AppendInt(n)
	}
	return nil
}

// UTF8Bytes counts the bytes before text's first fault as UTF-8.
func UTF8Bytes(text []byte) (n int) {
	for {
		r, size := utf8.DecodeRune(text[n:])
		if r == utf8.RuneError && size <= 1 {
			return n
		}
		n += size
	}
}

// parseAsInt reads the kinds that live in Vector.Ints.
func parseAsInt(text []byte, kind cdc.Kind) (int64, error) {
	switch kind {
	case cdc.Bool:
		return parseBool(text)
	case cdc.Int8, cdc.Int16, cdc.Int32, cdc.Int64:
		if n, places, ok := shortNumber(text); ok && places == 0 && IntegerFits(n, kind) {
			return n, nil
		}
		wide, err := ParseDecimal(text, 19, 0)
		if n, ok := wide.Int64(); ok && IntegerFits(n, kind) {
			return n, err
		}
		return 0, errRange
	case cdc.Date:
		return parseDate(text)
	case cdc.Time:
		return parseTime(text)
	case cdc.Timestamp, cdc.TimestampTZ:
		return parseTimestamp(text, kind == cdc.TimestampTZ)
	case cdc.Null:
		return 0, errors.New("want null")
	default:
		return 0, errors.New("plain text holds only scalars")
	}
}

// IntegerFits reports whether n is in the range of an integer kind.
func IntegerFits(n int64, kind cdc.Kind) bool {
	spare := (64 - 8<<(kind-cdc.Int8)) & 63
	return n<<spare>>spare == n
}

func parseBool(text []byte) (int64, error) {
	switch {
	case string(text) == "1" || bytes.EqualFold(text, []byte("true")):
		return 1, nil
	case string(text) == "0" || bytes.EqualFold(text, []byte("false")):
		return 0, nil
	}
	return 0, errors.New("want true, false, 1 or 0")
}

func parseFloat(text []byte, kind cdc.Kind) (float64, error) {
	size := 64
	if kind == cdc.Float32 {
		size = 32
	} else if n, places, ok := shortNumber(text); ok && n != 0 && max(n, -n) < 1<<53 {
		return float64(n) / float64(powersOfTen[places]), nil // of two exact values, so it rounds correctly
	}
	f, err := strconv.ParseFloat(string(text), size)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, errRange
	case err != nil, bytes.IndexByte(text, '_') >= 0: // Go's own spelling of 1000 is 1_000
		return 0, errNotNumber
	case f == 0:
		if _, err := ParseDecimal(text, 1, 0); err != nil {
			return 0, errRange // too small, not zero
		}
	}
	return f, nil
}

var powersOfTen = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// shortNumber reads the usual form of a number: a minus or none, and up to 18 digits with a point or none.
func shortNumber(text []byte) (unscaled int64, places int, ok bool) {
	sign := int64(1)
	if len(text) > 0 && text[0] == '-' {
		sign, text = -1, text[1:]
	}
	if len(text) == 0 || len(text) > 18 {
		return 0, 0, false
	}
	for i, c := range text {
		if c-'0' <= 9 {
			unscaled = unscaled*10 + int64(c-'0')
		} else if c == '.' && places == 0 && i+1 < len(text) {
			places = len(text) - i - 1
		} else {
			return 0, 0, false
		}
	}
	return sign * unscaled, places, true
}

// ParseDecimal returns the unscaled value of a number, which may have an exponent.
// It is an error if decimal(precision, scale) would lose a digit.
func ParseDecimal(text []byte, precision, scale int) (cdc.Int128, error) {
	if n, places, ok := shortNumber(text); ok && places <= scale {
		if room := min(precision, 18) - (scale - places); room >= 0 && max(n, -n) < powersOfTen[room] {
			return cdc.Int128From(n * powersOfTen[scale-places]), nil
		}
	}
	negative := len(text) > 0 && text[0] == '-'
	if negative || len(text) > 0 && text[0] == '+' {
		text = text[1:]
	}
	var n cdc.Int128
	// Zeros wait until another digit follows them, so that trailing ones never overflow.
	digits, zeros, exponent, point, empty := 0, 0, scale, false, true
scan:
	for i, c := range text {
		switch {
		case c == '0':
			zeros++
		case c-'0' <= 9:
			if digits == 0 {
				zeros = 0
			}
			if digits += zeros + 1; digits > cdc.MaxPrecision {
				return cdc.Int128{}, errRange
			}
			for ; zeros > 0; zeros-- {
				n = n.MulAdd(10, 0)
			}
			n = n.MulAdd(10, uint64(c-'0'))
		case c == '.' && !point:
			point = true
			continue
		case c == 'e' || c == 'E':
			e, err := strconv.Atoi(string(text[i+1:]))
			if err != nil || e > math.MaxInt32 || e < math.MinInt32 {
				return cdc.Int128{}, errNotNumber
			}
			exponent += e
			break scan
		default:
			return cdc.Int128{}, errNotNumber
		}
		empty = false
		if point {
			exponent--
		}
	}
	switch exponent += zeros; {
	case empty:
		return cdc.Int128{}, errNotNumber
	case digits == 0:
		return n, nil
	case exponent < 0:
		return cdc.Int128{}, errFraction
	case digits+exponent > precision:
		return cdc.Int128{}, errRange
	}
	for range exponent {
		n = n.MulAdd(10, 0)
	}
	if negative {
		n = n.Neg()
	}
	return n, nil
}
