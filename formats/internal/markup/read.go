package markup

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"

	"culvert/cdc"
	"culvert/formats/jsonrow"
	"culvert/formats/jsonscan"
	"culvert/formats/text"
)

var escape = regexp.MustCompile(`_x([0-9a-fA-F]{4}|[0-9a-fA-F]{8})_`)

// Unescape undoes escapes of the form _x0020_.
func Unescape(escaped []byte) []byte {
	if !bytes.Contains(escaped, []byte("_x")) {
		return escaped
	}
	return escape.ReplaceAllFunc(escaped, func(match []byte) []byte {
		code, _ := strconv.ParseInt(string(match[2:len(match)-1]), 16, 32)
		return []byte(string(rune(code)))
	})
}

// Cells reads the text of elements, attributes and cells into vectors. It serves one goroutine.
type Cells struct {
	*text.Values
	// Delimiter, if set, joins the fields of a row, as in AppendNested.
	Delimiter []byte
	scanner   jsonscan.Scanner
}

// Add adds one value. After an error, the caller truncates v.
func (c *Cells) Add(v *cdc.Vector, value []byte) error {
	switch kind := v.Type.Kind; {
	case c.IsNull(value) || kind.IsNested() && len(value) == 0:
		v.AppendNull()
		return nil
	case !kind.IsNested():
		return c.Scalar(v, value)
	case kind == cdc.Row && len(c.Delimiter) > 0:
		rest, err := c.addFields(v, value)
		if err == nil && len(rest) > 0 {
			return errors.New("the value has more fields than its type")
		}
		return err
	}
	c.scanner.Reset(value)
	if err := jsonrow.ReadValue(&c.scanner, v); err != nil {
		return err
	}
	return c.scanner.End()
}

func (c *Cells) addFields(v *cdc.Vector, rest []byte) (_ []byte, err error) {
	for _, child := range v.Children {
		if child.Type.Kind == cdc.Row {
			rest, err = c.addFields(child, rest)
		} else {
			var field []byte
			field, rest, _ = bytes.Cut(rest, c.Delimiter)
			err = c.Add(child, field)
		}
		if err != nil {
			return nil, err
		}
	}
	v.EndNested()
	return rest, nil
}
