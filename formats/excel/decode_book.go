package excel

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/klauspost/compress/zip"

	"culvert/cdc"
	"culvert/formats"
	"culvert/formats/internal/markup"
	"culvert/formats/xmlscan"
)

// maxSharedBytes bounds the table of strings, the one part of a workbook that has to be in memory.
const maxSharedBytes = 256 << 20

// book is what a sheet's cells refer to. It is read here and not by excelize, whose row iterator
// gives no cell types and takes a damaged sheet for a shorter one.
type book struct {
	archive *zip.Reader
	sheets  []sheet
	// from1904 is set if serial numbers count from that year.
	from1904 bool
	// showsDate tells, by style, whether a number is a date or time.
	showsDate []bool
	shared    *cdc.Vector
}

type sheet struct {
	Name  string `xml:"name,attr"`
	ID    string `xml:"id,attr"`
	State string `xml:"state,attr"`
	part  string
}

func openBook(f formats.File) (b *book, err error) {
	var magic [4]byte
	if _, err := f.Content.ReadAt(magic[:], 0); err == nil && string(magic[:]) == "\xd0\xcf\x11\xe0" {
		return nil, errors.New("it is an .xls workbook or has a password, and neither can be read: save it as plain .xlsx")
	}
	b = &book{shared: cdc.NewVector(cdc.Of(cdc.String))}
	if b.archive, err = zip.NewReader(f.Content, f.Size); err != nil {
		return nil, fmt.Errorf("it is not a whole .xlsx workbook: %w", err)
	}
	var workbook struct {
		Properties struct {
			From1904 bool `xml:"date1904,attr"`
		} `xml:"workbookPr"`
		Sheets []sheet `xml:"sheets>sheet"`
	}
	var links struct {
		All []struct {
			ID     string `xml:"Id,attr"`
			Type   string `xml:",attr"`
			Target string `xml:",attr"`
		} `xml:"Relationship"`
	}
	if err := errors.Join(b.unmarshal("xl/workbook.xml", &workbook), b.unmarshal("xl/_rels/workbook.xml.rels", &links)); err != nil {
		return nil, fmt.Errorf("it is not an .xlsx workbook: %w", err)
	}
	b.sheets, b.from1904 = workbook.Sheets, workbook.Properties.From1904
	for _, link := range links.All {
		part, absolute := strings.CutPrefix(link.Target, "/")
		if !absolute {
			part = path.Join("xl", part)
		}
		switch i := slices.IndexFunc(b.sheets, func(s sheet) bool { return s.ID == link.ID }); {
		case i >= 0:
			b.sheets[i].part = part
		case path.Base(link.Type) == "styles":
			err = b.readStyles(part)
		case path.Base(link.Type) == "sharedStrings":
			err = b.readShared(part)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", part, err)
		}
	}
	return b, nil
}

func (b *book) unmarshal(part string, into any) error {
	in, err := b.archive.Open(part)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	return xml.NewDecoder(io.LimitReader(in, cdc.MaxRecordBytes)).Decode(into)
}

// literals are the parts of a number format whose letters mean nothing: quoted, escaped, or a colour or locale.
var literals = regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]]*\]`)

func (b *book) readStyles(part string) error {
	type numberFormat struct {
		ID   int    `xml:"numFmtId,attr"`
		Code string `xml:"formatCode,attr"`
	}
	var styles struct {
		Formats []numberFormat `xml:"numFmts>numFmt"`
		Cells   []numberFormat `xml:"cellXfs>xf"`
	}
	if err := b.unmarshal(part, &styles); err != nil {
		return err
	}
	custom := map[int]bool{}
	for _, f := range styles.Formats {
		custom[f.ID] = strings.ContainsAny(literals.ReplaceAllString(f.Code, ""), "ymdhsYMDHS")
	}
	for _, c := range styles.Cells {
		isDate, ok := custom[c.ID]
		if !ok { // the built-in ones, with those of East Asia
			isDate = c.ID >= 14 && c.ID <= 22 || c.ID >= 27 && c.ID <= 36 || c.ID >= 45 && c.ID <= 47 || c.ID >= 50 && c.ID <= 58
		}
		b.showsDate = append(b.showsDate, isDate)
	}
	return nil
}

func (b *book) readShared(part string) error {
	in, err := b.archive.Open(part)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	tokens := xmlscan.New(in)
	for b.shared.Size() <= maxSharedBytes {
		if err := nextElement(tokens, "si"); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if b.shared.Data, _, err = appendContent(b.shared.Data, tokens); err != nil {
			return err
		}
		b.shared.EndBytes()
	}
	return fmt.Errorf("the workbook's shared strings are over the limit of %d MiB", maxSharedBytes>>20)
}

func nextElement(tokens *xmlscan.Scanner, name string) error {
	for {
		tokens.Mark()
		if kind, err := tokens.Next(); err != nil || kind == xmlscan.Start && string(tokens.Local) == name {
			return err
		}
	}
}

// appendContent adds the text of the cell or shared string that has just started, and reports whether it has a formula.
func appendContent(dst []byte, tokens *xmlscan.Scanner) (_ []byte, formula bool, err error) {
	first := len(dst)
	for depth := tokens.Depth(); tokens.Depth() >= depth && err == nil; {
		var kind xmlscan.Kind
		if kind, err = tokens.Next(); kind != xmlscan.Start {
			continue
		}
		switch string(tokens.Local) {
		case "v", "t":
			dst, _, err = tokens.AppendText(dst)
		case "f":
			formula = true
		case "rPh": // how to pronounce the text
			_, _, err = tokens.AppendText(nil)
		}
	}
	if err != nil {
		return nil, false, err
	}
	if bytes.IndexByte(dst[first:], '_') >= 0 {
		dst = append(dst[:first], markup.Unescape(dst[first:])...)
	}
	return dst, formula, nil
}

// choose returns the sheet of this name, or with no name the first that is not hidden.
func (b *book) choose(name string) (sheet, error) {
	var names []string
	for _, s := range b.sheets {
		if strings.EqualFold(s.Name, name) || name == "" && (s.State == "" || s.State == "visible") {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return sheet{}, fmt.Errorf("it has no sheet %q: set sheet_name to one of %q", name, names)
}
