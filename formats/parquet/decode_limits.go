package parquet

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"culvert/formats"
)

// maxFooterDepth is far more than the format needs, since it keeps a schema as a flat list.
const maxFooterDepth = 64

// The limits leave room for writers that put a whole row group's column in one page.
const (
	maxPageSize   = 512 << 20
	maxPageValues = 1 << 26
	maxHeaderSize = 16 << 20
)

// checkFooter walks the footer without keeping any of it. The library makes each list as long as the file
// claims and follows nesting to any depth, and a process that runs out of memory or stack cannot recover.
func checkFooter(f formats.File) error {
	var tail [8]byte
	end := f.Size - int64(len(tail))
	if end < 0 {
		return nil // the library names this fault, and the next two
	}
	if n, err := f.Content.ReadAt(tail[:], end); n < len(tail) {
		return err
	}
	size := int64(binary.LittleEndian.Uint32(tail[:]))
	if string(tail[4:]) != "PAR1" || size > end {
		return nil
	}
	footer := make([]byte, size)
	if n, err := f.Content.ReadAt(footer, end-size); n < len(footer) {
		return err
	}
	if walk(new(thrift.CompactProtocol).NewReaderFromBytes(footer), thrift.STRUCT, 0) != nil {
		return errors.New("the Parquet file is damaged: its footer cannot be read")
	}
	return nil
}

// checkPages reads a column chunk's page headers, since the library gives each page the memory that its header claims.
func checkPages(content io.ReaderAt, chunk *format.ColumnMetaData) error {
	pages := io.NewSectionReader(content, cmp.Or(chunk.DictionaryPageOffset, chunk.DataPageOffset), chunk.TotalCompressedSize)
	for at := int64(0); at < pages.Size() && chunk.NumValues > 0; {
		h, size, err := readPageHeader(pages, at)
		if err != nil {
			return err
		}
		values := max(h.DataPageHeader.V.NumValues, h.DataPageHeaderV2.V.NumValues, h.DictionaryPageHeader.V.NumValues)
		if max(uint32(h.CompressedPageSize), uint32(h.UncompressedPageSize)) > maxPageSize || values > maxPageValues {
			return fmt.Errorf("a page is damaged, or over the limit of %d MiB and %d values", maxPageSize>>20, maxPageValues)
		}
		at += int64(size) + int64(h.CompressedPageSize)
	}
	return nil
}

// readPageHeader reads more until it has a whole header, whose size nothing states.
func readPageHeader(pages io.ReaderAt, at int64) (h format.PageHeader, size int, err error) {
	for want := 256; want <= maxHeaderSize; want *= 16 {
		head := make([]byte, want)
		n, err := pages.ReadAt(head, at)
		if err != nil && !errors.Is(err, io.EOF) {
			return h, 0, err
		}
		protocol := new(thrift.CompactProtocol)
		if r := protocol.NewReaderFromBytes(head[:n]); walk(r, thrift.STRUCT, 0) == nil {
			return h, r.BytesRead(), thrift.Unmarshal(protocol, head[:r.BytesRead()], &h)
		} else if n < want {
			break
		}
	}
	return h, 0, errors.New("a page's header is damaged")
}

// walk reads past one value.
func walk(r thrift.Reader, t thrift.Type, depth int) (err error) {
	if depth > maxFooterDepth {
		return errors.New("it is nested too deeply")
	}
	switch t {
	case thrift.TRUE, thrift.FALSE, thrift.I8:
		_, err = r.ReadInt8()
	case thrift.I16, thrift.I32, thrift.I64:
		_, err = r.ReadInt64()
	case thrift.DOUBLE:
		_, err = r.ReadFloat64()
	case thrift.BINARY:
		_, err = r.ReadBytes()
	case thrift.LIST:
		var list thrift.List
		for list, err = r.ReadList(); err == nil && list.Size > 0; list.Size-- {
			err = walk(r, list.Type, depth+1)
		}
	case thrift.STRUCT:
		for field := (thrift.Field{}); err == nil; {
			if field, err = r.ReadField(); field.Type == thrift.STOP {
				break
			} else if err == nil && field.Type != thrift.TRUE && field.Type != thrift.FALSE { // those are their own value
				err = walk(r, field.Type, depth+1)
			}
		}
	default:
		err = errors.New("it has a type that Parquet does not use")
	}
	return err
}
