package xmlscan

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"culvert/cdc"
	"culvert/formats/plain"
)

const readBytes = 64 << 10

var (
	// ErrNotText is the cause if the input is not UTF-8, or holds a NUL as UTF-16 and damaged files do.
	ErrNotText  = errors.New("the XML is not UTF-8 text")
	errTooLarge = fmt.Errorf("an element is over the limit of %d MiB", cdc.MaxRecordBytes>>20)
)

// input is a window on the document.
type input struct {
	reader io.Reader
	buffer bytes.Buffer
	// window is the start of the buffer, as far as it is known to be text. marked and rest are ends of it.
	window, marked, rest []byte
	// ended says why the window cannot grow: io.EOF, or a fault that counts once the scanner gets there.
	ended error
	// lines and columns have come before the window.
	lines, columns int
}

// Mark starts a record with the next token. A stream's records, and all before the first, are within cdc.MaxRecordBytes.
func (in *input) Mark() { in.marked = in.rest }

// Marked returns the text since Mark, which lasts until the next token.
func (in *input) Marked() []byte { return in.marked[:len(in.marked)-len(in.rest)] }

// fill drops what is before the mark, and reads on. It doubles what it keeps, so that trying a long token again costs linear time.
func (in *input) fill() {
	kept, unread := len(in.marked), len(in.rest)
	if kept > cdc.MaxRecordBytes {
		in.ended = errTooLarge
		return
	}
	in.lines, in.columns = in.place(len(in.window) - kept)
	in.buffer.Next(len(in.window) - kept)
	_, in.ended = io.CopyN(&in.buffer, in.reader, int64(max(readBytes, min(kept, cdc.MaxRecordBytes-kept))))
	text := in.buffer.Bytes()
	for back := 1; back < min(utf8.UTFMax, len(text)) && in.ended == nil; back++ {
		if last := len(text) - back; !utf8.FullRune(text[last:]) {
			text = text[:last] // the next read completes it
			break
		}
	}
	in.admit(text)
	in.rest = in.window[kept-unread:]
}

// admit makes text the window, up to its first byte that is no part of a character.
func (in *input) admit(text []byte) {
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		text, _, _ = bytes.Cut(text, []byte{0})
		if text = text[:plain.UTF8Bytes(text)]; in.ended == nil || errors.Is(in.ended, io.EOF) {
			in.ended = ErrNotText
		}
	}
	in.window, in.marked, in.rest = text, text, text
}

// place counts the lines before a place in the window, and the bytes before it on its own line.
func (in *input) place(at int) (lines, columns int) {
	before := in.window[:at]
	if lines = bytes.Count(before, []byte("\n")); lines == 0 {
		return in.lines, in.columns + at
	}
	return in.lines + lines, at - 1 - bytes.LastIndexByte(before, '\n')
}

func (in *input) locate(cause error) error {
	lines, columns := in.place(len(in.window) - len(in.rest))
	return fmt.Errorf("line %d, column %d: %w", lines+1, columns+1, cause)
}

func (in *input) cut(text string) bool {
	if len(in.rest) < len(text) || string(in.rest[:len(text)]) != text {
		return false
	}
	in.rest = in.rest[len(text):]
	return true
}

// until takes the text up to a closer, and that too.
func (in *input) until(closer string) ([]byte, error) {
	text, rest, closed := bytes.Cut(in.rest, []byte(closer))
	if in.rest = rest; !closed {
		return nil, errShort
	}
	return text, nil
}

func (in *input) skipSpace() {
	for len(in.rest) > 0 && in.rest[0] <= ' ' && 1<<in.rest[0]&uint64(1<<' '|1<<'\t'|1<<'\r'|1<<'\n') != 0 {
		in.rest = in.rest[1:]
	}
}
