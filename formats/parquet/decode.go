package parquet

import (
	"errors"
	"fmt"
	"io"
	"slices"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"culvert/cdc"
	"culvert/formats"
	"culvert/formats/jsonrow"
	"culvert/formats/jsonscan"
	"culvert/formats/plain"
	"culvert/formats/text"
)

// readBytes is the size of the rows that one Read aims at.
const readBytes = 1 << 20

// fileReader holds one page of each column at a time, whatever the size of the row groups.
type fileReader struct {
	formats.File
	policy  *jsonrow.Policy
	tracker *cdc.Tracker
	header  *text.Header
	file    *pq.File
	groups  []pq.RowGroup
	columns []*columnReader
	// rows has the file's own types, in the order of the header's columns.
	rows *cdc.Batch
	// unfit has the values of rows that their types cannot hold.
	unfit map[int][]cdc.Header
	// left counts the rows that remain of the current group.
	skip, passed, left int64
	scanner            jsonscan.Scanner
	text               []byte
}

// Opener reads Parquet files as rows of table. Columns that the policy declares are matched by name,
// and take their declared types. Otherwise each file gives its own schema.
func Opener(p *jsonrow.Policy, table cdc.TableID) formats.OpenFile {
	return func(f formats.File, skip int64, tracker *cdc.Tracker) (_ formats.FileReader, err error) {
		defer survive(&err)
		if err := checkFooter(f); err != nil {
			return nil, err
		}
		file, err := pq.OpenFile(f.Content, f.Size, pq.SkipPageIndex(true), pq.SkipBloomFilters(true))
		if err != nil {
			return nil, fmt.Errorf("it is not a whole Parquet file: %w", err)
		}
		for _, group := range file.Metadata().RowGroups {
			if slices.ContainsFunc(group.Columns, func(c format.ColumnChunk) bool { return c.MetaData.Codec == format.LZO }) {
				return nil, errors.New("it is compressed with lzo, which cannot be read")
			}
		}
		nodes, err := readSchema(file.Metadata().Schema)
		if err != nil {
			return nil, err
		}
		r := &fileReader{File: f, policy: p, tracker: tracker, file: file, groups: file.RowGroups(), skip: skip, unfit: map[int][]cdc.Header{}}
		return r, r.choose(nodes, table)
	}
}

// survive turns the panics that damaged levels, lengths and indexes cause, here and in the library, into an error.
func survive(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the Parquet file is damaged: %v", cause)
	}
}

// choose prepares to read the columns that are wanted.
func (r *fileReader) choose(nodes []*node, table cdc.TableID) (err error) {
	fields := make([]cdc.Field, len(nodes))
	for i, n := range nodes {
		fields[i] = n.Field
	}
	if r.header, err = text.TypedHeader(r.policy, table, fields, r.tracker); err != nil {
		return err
	}
	columns := slices.Clone(r.header.Shape.Columns)
	for i, at := range r.header.Fields {
		if at >= 0 {
			columns[i].Type = nodes[at].Type
		}
	}
	r.rows = cdc.NewBatch(cdc.NewSchema(table, columns...))
	for i, at := range r.header.Fields {
		if at >= 0 {
			r.columns = append(r.columns, columnReaders(nodes[at], r.rows.Columns[i], i, nil)...)
		}
	}
	return nil
}

func (r *fileReader) Read(out *cdc.Collector) (passed int64, err error) {
	defer survive(&err)
	for len(r.groups) > 0 && r.passed < r.skip && r.passed+r.groups[0].NumRows() <= r.skip {
		r.passed, r.groups = r.passed+r.groups[0].NumRows(), r.groups[1:]
	}
	for r.passed < r.skip && err == nil {
		err = r.fill(r.skip - r.passed)
	}
	if err == nil {
		err = r.fill(readBytes / 64)
	}
	if err == nil {
		r.deliver(out)
	}
	return r.passed, err
}

// fill replaces r.rows with the next ones, all from one group.
func (r *fileReader) fill(most int64) error {
	r.rows.Truncate(0)
	clear(r.unfit)
	for r.left <= 0 {
		if len(r.groups) == 0 {
			return io.EOF
		}
		group, stated := r.groups[0], &r.file.Metadata().RowGroups[len(r.file.RowGroups())-len(r.groups)]
		r.groups, r.left = r.groups[1:], group.NumRows()
		for _, c := range r.columns {
			if err := checkPages(r.Content, &stated.Columns[c.column].MetaData); err != nil {
				return r.unreadable(c, err)
			}
			c.start(group.ColumnChunks()[c.column])
		}
	}
	// Steps start small and stay short, since nothing tells how large the next rows are.
	for step := int64(1); most > 0 && r.left > 0 && r.rows.Size() < readBytes; step = min(2*step, 256) {
		n := min(step, most, r.left)
		if err := r.readRows(int(n)); err != nil {
			return err
		}
		most, r.left = most-n, r.left-n
	}
	return nil
}

func (r *fileReader) readRows(n int) error {
	first := r.rows.Len()
	unfit := func(c *columnReader, row int, raw []byte) {
		r.unfit[first+row] = append(r.unfit[first+row], cdc.Header{Key: r.rows.Schema.Columns[c.top].Name, Value: raw})
	}
	for _, c := range r.columns {
		if err := c.read(n, unfit); err != nil {
			return r.unreadable(c, err)
		}
	}
	for i, v := range r.rows.Columns {
		for r.header.Fields[i] < 0 && v.Len() < first+n {
			v.AppendNull()
		}
		if !agrees(v, first+n) {
			return fmt.Errorf("column %s is damaged: its parts differ in length", r.rows.Schema.Columns[i].Name)
		}
	}
	for range n {
		r.passed++
		r.rows.Rows = append(r.rows.Rows, cdc.RowInfo{EventTime: cdc.NoTime, Position: cdc.Position{Split: r.Number, Offset: uint64(r.passed)}})
	}
	return nil
}

func (r *fileReader) unreadable(c *columnReader, cause error) error {
	return fmt.Errorf("column %s cannot be read: %w", r.rows.Schema.Columns[c.top].Name, cause)
}

func (r *fileReader) deliver(out *cdc.Collector) {
	b := r.header.Batch(r.policy, r.tracker, r.rows.Rows[0].Position, out)
	r.header.LeaveOut(r.policy)
	if b.Len() == 0 && len(r.unfit) == 0 && b.Schema.SameShape(r.rows.Schema) {
		for i, v := range b.Columns {
			trade(v, r.rows.Columns[i])
		}
		b.Rows, r.rows.Rows = r.rows.Rows, b.Rows
		return
	}
	for row, info := range r.rows.Rows {
		cause := r.convertRow(b, row)
		if cause == nil {
			b.Rows = append(b.Rows, info)
			continue
		}
		b.Truncate(b.Len())
		value, _, _ := jsonrow.NewEncoder(r.rows.Schema).Append(nil, r.rows, row)
		record := r.Record(int64(info.Position.Offset), value)
		record.Headers = r.unfit[row]
		out.Reject(record, cause)
	}
}

// trade swaps the values of two vectors, whose children stay where column readers point at them.
func trade(a, b *cdc.Vector) {
	*a, *b = *b, *a
	a.Children, b.Children = b.Children, a.Children
	for i, child := range a.Children {
		trade(child, b.Children[i])
	}
}

func (r *fileReader) convertRow(b *cdc.Batch, row int) (err error) {
	if unfit := r.unfit[row]; unfit != nil {
		return fmt.Errorf("column %s: the value is out of its type's range, or is text that is not UTF-8", unfit[0].Key)
	}
	for i, to := range b.Columns {
		switch from := r.rows.Columns[i]; {
		case from.Nulls[row]:
			to.AppendNull()
		case to.Type.Equal(from.Type):
			to.AppendFrom(from, row)
		case from.Type.Kind == cdc.Bytes && to.Type.Kind == cdc.String: // Impala and old Hive do not mark their strings
			err = plain.Parse(to, from.Bytes(row))
		case from.Type.Kind == cdc.String && to.Type.Kind == cdc.Bytes:
			to.AppendBytes(from.Bytes(row))
		case from.Type.Kind == cdc.Timestamp && to.Type.Kind == cdc.TimestampTZ: // INT96 does not say that it is UTC
			to.AppendInt(from.Ints[row])
		case from.Type.Kind.IsNested():
			r.text = jsonrow.AppendValue(r.text[:0], from, row)
			r.scanner.Reset(r.text)
			err = jsonrow.ReadValue(&r.scanner, to)
		default:
			r.text = plain.Append(r.text[:0], from, row)
			err = plain.Parse(to, r.text)
		}
		if err != nil {
			return fmt.Errorf("column %s: %w", b.Schema.Columns[i].Name, err)
		}
	}
	return nil
}

func (r *fileReader) Close() error {
	for _, c := range r.columns {
		c.close()
	}
	return nil
}
