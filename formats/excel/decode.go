package excel

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"culvert/cdc"
	"culvert/formats"
	"culvert/formats/internal/markup"
	"culvert/formats/jsonrow"
	"culvert/formats/text"
	"culvert/formats/xmlscan"
)

// ReadOptions are a file source's settings for Excel.
type ReadOptions struct {
	SheetName string `option:"sheet_name" doc:"The sheet to read of each workbook. The default is the first."`

	_ struct{} `ignored:"excel_engine,poi_excel_max_file_size" doc:"Sheets are always streamed."`
}

// Opener reads one sheet of .xlsx files, below its first skipRows rows. Records have the sheet's row numbers.
// If the policy declares no columns, the first row names those of table.
func (o *ReadOptions) Opener(p *jsonrow.Policy, table cdc.TableID, skipRows int, delimiter string, values *text.Values) formats.OpenFile {
	return func(f formats.File, skip int64, tracker *cdc.Tracker) (formats.FileReader, error) {
		b, err := openBook(f)
		if err != nil {
			return nil, err
		}
		chosen, err := b.choose(o.SheetName)
		if err != nil {
			return nil, err
		}
		if o.SheetName == "" && len(b.sheets) > 1 {
			p.LeaveOut(table, "the sheets after the first, which sheet_name can choose")
		}
		in, err := b.archive.Open(chosen.part)
		if err != nil {
			return nil, fmt.Errorf("sheet %s: %w", chosen.Name, err)
		}
		return &reader{
			File: f, book: b, Closer: in, tokens: xmlscan.New(in), policy: p, table: table, tracker: tracker,
			skipRows: int64(skipRows), skip: skip, cells: markup.Cells{Values: values, Delimiter: []byte(delimiter)},
		}, nil
	}
}

type reader struct {
	formats.File
	*book
	io.Closer
	policy  *jsonrow.Policy
	table   cdc.TableID
	tracker *cdc.Tracker
	tokens  *xmlscan.Scanner
	cells   markup.Cells
	header  *text.Header
	// started is set by the first row below the skipped ones that is not empty, and named by a header.
	started, named         bool
	skipRows, skip, number int64
	row                    []cell
	text                   []byte
}

func (r *reader) Read(out *cdc.Collector) (int64, error) {
	for size := 0; size < 1<<20; {
		if err := r.nextRow(); err != nil {
			return r.number, err
		}
		isData := slices.ContainsFunc(r.row, func(c cell) bool { return len(bytes.TrimSpace(c.value)) > 0 || c.kind == cellUnsolved })
		if isData && !r.started {
			isHeader, err := r.seekHeader()
			if err != nil {
				return r.number, err
			}
			isData = r.started && !isHeader
		}
		if isData && r.number <= r.skipRows+text.TitleRows && !r.named && r.header.IsRepeatedBy(r.names()) {
			return r.number, fmt.Errorf("row %d names the columns, below other rows: set skip_header_row_number = %[1]d", r.number)
		}
		switch {
		case r.number <= r.skip:
		case isData:
			size += r.deliver(out)
		default:
			out.Filter()
		}
	}
	return r.number, nil
}

func (r *reader) nextRow() error {
	if err := nextElement(r.tokens, "row"); err != nil {
		return err
	}
	stated, _ := strconv.ParseInt(string(r.tokens.Attribute("r")), 10, 32)
	r.row, r.text = r.row[:0], r.text[:0]
	for depth := r.tokens.Depth(); r.tokens.Depth() >= depth; {
		kind, err := r.tokens.Next()
		if kind == xmlscan.Start && string(r.tokens.Local) == "c" {
			err = r.readCell()
		}
		if err != nil {
			return fmt.Errorf("after row %d: %w", r.number, err)
		}
	}
	r.number = max(r.number+1, stated)
	return nil
}

func (r *reader) names() (names []string) {
	for _, c := range r.row {
		names = append(names, string(c.value))
	}
	return names
}

// seekHeader looks at a skipped row or the first one below them. Declared columns are read by position,
// unless such a row names them all.
func (r *reader) seekHeader() (isHeader bool, err error) {
	r.started = r.number > r.skipRows
	header, err := text.NewHeader(r.policy, r.table, r.names(), r.tracker)
	switch declared := r.policy.Declared; {
	case declared == nil && r.started:
		r.header, r.named = header, true
		return true, err
	case declared == nil:
	case err == nil && !slices.Contains(header.Fields, -1):
		r.header, r.named = header, true
		return true, nil
	case r.header == nil:
		r.header = text.InOrder(declared)
	}
	return false, nil
}

// deliver returns the size of the row's record, a JSON array of its raw values.
func (r *reader) deliver(out *cdc.Collector) int {
	raw := append(make([]byte, 0, len(r.text)+8*len(r.row)), '[')
	for _, c := range r.row {
		raw = append(jsonrow.AppendString(raw, c.value), ',')
	}
	raw[len(raw)-1] = ']'
	record := r.Record(r.number, raw)
	b := r.header.Batch(r.policy, r.tracker, record.Position, out)
	text.EndRow(b, record, r.readRow(b), out)
	return len(raw) + 8*len(b.Columns)
}

var errWider = errors.New("the row has a cell to the right of the header: if a title stands above the header, set skip_header_row_number")

func (r *reader) readRow(b *cdc.Batch) error {
	if slices.ContainsFunc(r.row[min(len(r.row), len(r.header.Names)):], func(c cell) bool { return len(c.value) > 0 }) {
		if r.policy.Declared == nil {
			return errWider
		}
		r.policy.LeaveOut(b.Schema.Table, "the cells after the last column")
	}
	for i, at := range r.header.Fields {
		var c cell
		if at >= 0 && at < len(r.row) {
			c = r.row[at]
		}
		if err := r.addCell(b.Columns[i], c); err != nil {
			return fmt.Errorf("column %s: %w", b.Schema.Columns[i].Name, err)
		}
	}
	r.header.LeaveOut(r.policy)
	return nil
}
