package jsonrow

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"

	"culvert/cdc"
	"culvert/formats/jsonscan"
)

// widen returns base's columns, added to and widened until they hold the message. base may be nil.
// A frozen table only gives a type to columns that have none yet.
func (t *Tables) widen(base *cdc.Schema, m *Message) (columns []cdc.Column, changed bool, err error) {
	w := widening{grow: base == nil || t.policy.Follows(), declared: t.policy.Declared, places: map[string]int{}}
	if base != nil {
		w.columns = slices.Clone(base.Columns)
	}
	for i, c := range w.columns {
		w.places[c.Name] = i
	}
	// A wider type may not hold a value met earlier, as with 2^53+1 and then 0.5.
	for again := true; again; changed = changed || again {
		w.changed = false
		for _, image := range m.Images {
			for _, object := range [][]byte{image.Object, image.Overlay} {
				if err := w.survey(object, m.Unchanged); err != nil {
					return nil, false, err
				}
			}
		}
		again = w.changed
	}
	return w.columns, changed, nil
}

type widening struct {
	columns       []cdc.Column
	places        map[string]int
	declared      *cdc.Schema
	grow, changed bool
}

func (w *widening) survey(object []byte, unchanged []string) error {
	if object == nil {
		return nil
	}
	var s jsonscan.Scanner
	s.Reset(object)
	for s.Object(); s.More(); {
		name, kind := string(s.Key()), s.Peek()
		value := s.Skip()
		if s.Err() != nil {
			break
		}
		at, found := w.places[name]
		switch {
		case found:
		case !w.grow:
			continue
		case len(w.columns) >= cdc.MaxInferredColumns:
			return fmt.Errorf("its fields would give the table more than %d columns; "+
				"if keys are ids, declare the columns in a schema block", cdc.MaxInferredColumns)
		default:
			at = w.add(name)
		}
		c := &w.columns[at]
		if c.Inferred && kind != jsonscan.Null && (w.grow || c.Type.Kind == cdc.Null) && !slices.Contains(unchanged, string(value)) {
			w.fit(c, kind, value)
		}
	}
	return s.End()
}

func (w *widening) add(name string) int {
	c := cdc.Column{Name: name, Inferred: true}
	if w.declared != nil && w.declared.Index(name) >= 0 {
		c = w.declared.Columns[w.declared.Index(name)]
	}
	w.places[name], w.changed = len(w.columns), true
	w.columns = append(w.columns, c)
	return len(w.columns) - 1
}

func (w *widening) fit(c *cdc.Column, kind jsonscan.Kind, value []byte) {
	need := cdc.String
	switch kind {
	case jsonscan.Bool:
		need = cdc.Bool
	case jsonscan.Number:
		need = numberKind(value, c.Type.Kind == cdc.Float64)
	}
	if need = join(c.Type.Kind, need); need == c.Type.Kind {
		return
	}
	if c.Type, w.changed = cdc.Of(need), true; need == cdc.Decimal {
		c.Type = cdc.DecimalOf(cdc.MaxPrecision, 0)
	}
}

// join returns the inferred kind that follows two others: null, then bigint, then decimal or double, then string.
func join(a, b cdc.Kind) cdc.Kind {
	a, b = min(a, b), max(a, b)
	if a == b || a == cdc.Null || a == cdc.Int64 && (b == cdc.Float64 || b == cdc.Decimal) {
		return b
	}
	return cdc.String
}

// numberKind returns the first kind that keeps every digit of a JSON number.
func numberKind(number []byte, amongDoubles bool) cdc.Kind {
	if !amongDoubles && !bytes.ContainsAny(number, ".eE") {
		if _, err := strconv.ParseInt(string(number), 10, 64); err == nil {
			return cdc.Int64
		}
		if len(bytes.TrimPrefix(number, []byte("-"))) <= cdc.MaxPrecision {
			return cdc.Decimal
		}
	} else if _, ok := exactFloat(number); ok {
		return cdc.Float64
	}
	return cdc.String
}

// exactFloat parses a JSON number, and reports whether the float64 prints as the same digits again.
func exactFloat(number []byte) (float64, bool) {
	f, err := strconv.ParseFloat(string(number), 64)
	var buffers [3][32]byte
	digits := significant(buffers[0][:0], number)
	switch {
	case err != nil || len(digits) > 17:
		return 0, false
	case len(digits) == 0 || len(digits) <= 15 && math.Abs(f) > 1e-300:
		return f, true
	}
	// Writers print either the shortest digits that identify the value, or a fixed number of them.
	for _, places := range [...]int{-1, len(digits) - 1} {
		if bytes.Equal(digits, significant(buffers[1][:0], strconv.AppendFloat(buffers[2][:0], f, 'e', places, 64))) {
			return f, true
		}
	}
	return 0, false
}

// significant adds a number's digits, without the zeros at either end.
func significant(dst, number []byte) []byte {
	if exponent := max(bytes.IndexByte(number, 'e'), bytes.IndexByte(number, 'E')); exponent >= 0 {
		number = number[:exponent]
	}
	for len(number) > 0 && number[0] <= '0' { // the sign and the point are below it too
		number = number[1:]
	}
	whole, fraction, _ := bytes.Cut(number, []byte("."))
	return bytes.TrimRight(append(append(dst, whole...), fraction...), "0")
}
