package xml

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"culvert/cdc"
	"culvert/configs"
	"culvert/formats"
	"culvert/formats/internal/markup"
	"culvert/formats/jsonrow"
	"culvert/formats/text"
	"culvert/formats/xmlscan"
)

// ReadOptions are a file source's settings for XML.
type ReadOptions struct {
	RowTag     string `option:"xml_row_tag" default:"RECORD" doc:"Name of the XML elements that are rows, at any depth. It may have its parents before it, as in orders/order."`
	Attributes bool   `option:"xml_use_attr_format" doc:"Take a column from the row's attribute, where the row has both an attribute and an element of that name."`
}

// Opener reads XML files into the policy's declared columns. A delimiter joins the fields of nested rows.
func (o *ReadOptions) Opener(p *jsonrow.Policy, delimiter string, values *text.Values) (formats.OpenFile, error) {
	if p.Declared == nil {
		return nil, configs.Invalid("schema", "xml needs it, to name the columns")
	}
	rowPath := strings.Split(strings.Trim(cmp.Or(o.RowTag, "RECORD"), "/"), "/")
	for i, name := range rowPath {
		rowPath[i] = name[strings.IndexByte(name, ':')+1:]
	}
	places := map[string]int{}
	for i, c := range p.Declared.Columns {
		places[c.Name] = i
	}
	return func(f formats.File, skip int64, _ *cdc.Tracker) (formats.FileReader, error) {
		in, err := asUTF8(f)
		if err != nil {
			return nil, err
		}
		return &reader{
			File: f, policy: p, places: maps.Clone(places), preferAttributes: o.Attributes, rowPath: rowPath, skip: skip, tokens: xmlscan.New(in),
			cells: markup.Cells{Values: values, Delimiter: []byte(delimiter)}, fields: make([]field, len(p.Declared.Columns)),
		}, nil
	}, nil
}

var declaration = regexp.MustCompile(`^<\?xml[^>]*\sencoding\s*=\s*["']([\w.:-]+)`)

// asUTF8 goes by a byte order mark, else the job's encoding, else the file's declaration.
func asUTF8(f formats.File) (io.Reader, error) {
	charset := f.Charset
	head := make([]byte, 256)
	n, _ := f.Content.ReadAt(head, 0) // a failure comes again with the first token
	// A declaration that can be read as ASCII is wrong to say UTF-16, as .NET's often do.
	if match := declaration.FindSubmatch(head[:n]); charset == nil && match != nil && !bytes.HasPrefix(bytes.ToLower(match[1]), []byte("utf")) {
		var err error
		if charset, err = formats.Charset(string(match[1])); err != nil {
			return nil, fmt.Errorf("it declares the unknown encoding %s: set encoding", match[1])
		}
	}
	decoder := transform.Transformer(transform.Nop)
	if charset != nil {
		decoder = charset.NewDecoder()
	}
	return transform.NewReader(io.NewSectionReader(f.Content, 0, f.Size), unicode.BOMOverride(decoder)), nil
}

type reader struct {
	formats.File
	policy           *jsonrow.Policy
	preferAttributes bool
	// places has the column of each name that was met, or -1.
	places       map[string]int
	rowPath      []string
	skip, passed int64
	// hasContent is set once the root is seen to hold something.
	hasContent bool
	tokens     *xmlscan.Scanner
	cells      markup.Cells
	fields     []field
	text       []byte
}

// field is what the current row has for one column.
type field struct {
	start, end         int
	attribute, element bool
	fault              error
}

var (
	errRepeated = errors.New("the row has several elements of this name")
	errNested   = errors.New("its element holds other elements, and only text can be read")
	errNoColumn = errors.New("the row has no element or attribute that schema names: check xml_row_tag and the names")
)

func (r *reader) Read(out *cdc.Collector) (int64, error) {
	for size := 0; size < 1<<20; {
		err := r.nextRow()
		if err == nil {
			err = r.gather()
		}
		if errors.Is(err, xmlscan.ErrNotText) {
			err = fmt.Errorf("%w: unless the file is damaged, set encoding", err)
		}
		if err != nil {
			return r.passed, err
		}
		if r.passed++; r.passed > r.skip {
			size += len(r.tokens.Marked())
			r.deliver(out)
		}
	}
	return r.passed, nil
}

func (r *reader) nextRow() error {
	for s := r.tokens; ; {
		s.Mark()
		switch kind, err := s.Next(); {
		case errors.Is(err, io.EOF) && r.passed == 0 && r.hasContent:
			return fmt.Errorf("it has no element %s: set xml_row_tag", strings.Join(r.rowPath, "/"))
		case err != nil:
			return err
		case kind == xmlscan.Text:
			r.hasContent = r.hasContent || len(bytes.TrimSpace(s.Text)) > 0
		case kind == xmlscan.Start:
			if r.hasContent = r.hasContent || s.Depth() > 1; s.Within(r.rowPath) {
				return nil
			}
		}
	}
}

// gather fills r.fields from the row that has just started.
func (r *reader) gather() error {
	s := r.tokens
	clear(r.fields)
	r.text = r.text[:0]
	for _, a := range s.Attributes {
		if string(a.Prefix) == "xmlns" || string(a.Local) == "xmlns" {
			continue
		}
		if f := r.field(a.Local); f != nil {
			*f = field{start: len(r.text), end: len(r.text) + len(a.Value), attribute: true}
			r.text = append(r.text, a.Value...)
		}
	}
	for depth := s.Depth(); s.Depth() >= depth; {
		kind, err := s.Next()
		if err != nil {
			return err
		} else if kind != xmlscan.Start {
			continue
		}
		f, start, nested := r.field(s.Local), len(r.text), false
		if r.text, nested, err = s.AppendText(r.text); err != nil {
			return err
		}
		switch {
		case f == nil || f.attribute && r.preferAttributes:
		case f.element:
			f.fault = errRepeated
		case nested:
			f.element, f.fault = true, errNested
		default:
			*f = field{start: start, end: len(r.text), element: true}
		}
	}
	return nil
}

const maxKeptName = 256

// field finds a name's column, or counts it as left out.
func (r *reader) field(name []byte) *field {
	s := r.policy.Declared
	i, known := r.places[string(name)]
	if !known {
		bare := strings.TrimSuffix(string(markup.Unescape(name)), "\x00") // the empty name is written as a NUL
		if i = s.Index(bare); i < 0 {
			i = slices.IndexFunc(s.Columns, func(c cdc.Column) bool { return strings.EqualFold(c.Name, bare) })
		}
		if len(name) <= maxKeptName && len(r.places) < len(s.Columns)+cdc.MaxInferredColumns {
			r.places[string(name)] = i
		}
	}
	if i >= 0 {
		return &r.fields[i]
	}
	if r.passed >= r.skip {
		r.policy.LeaveOut(s.Table, string(name))
	}
	return nil
}

func (r *reader) deliver(out *cdc.Collector) {
	b := out.Batch(r.policy.Declared)
	text.EndRow(b, r.Record(r.passed, bytes.Clone(r.tokens.Marked())), r.readRow(b), out)
}

func (r *reader) readRow(b *cdc.Batch) error {
	if !slices.ContainsFunc(r.fields, func(f field) bool { return f.attribute || f.element }) {
		return errNoColumn
	}
	for i, f := range r.fields {
		if !f.attribute && !f.element {
			b.Columns[i].AppendNull()
		} else if f.fault == nil {
			f.fault = r.cells.Add(b.Columns[i], r.text[f.start:f.end])
		}
		if f.fault != nil {
			return fmt.Errorf("column %s: %w", b.Schema.Columns[i].Name, f.fault)
		}
	}
	return nil
}

func (*reader) Close() error { return nil }
