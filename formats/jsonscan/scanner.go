// Package jsonscan is the strict JSON scanner behind every JSON format. It allocates nothing per value.
//
// The caller pulls values in order, and must take exactly one after each key or element:
//
//	s.Reset(data)
//	for s.Object(); s.More(); {
//		switch string(s.Key()) {
//		case "name":
//			name = string(s.Text())
//		case "tags":
//			for s.Array(); s.MoreElements(); {
//				s.Skip()
//			}
//		default:
//			s.Skip()
//		}
//	}
//	err := s.End()
//
// The first fault sticks: later calls return zero values and loops end, so one check at the end is enough.
package jsonscan

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"culvert/cdc"
)

// Kind is what a value's first byte says of it.
type Kind uint8

// The kinds. Invalid is the end of the input, a byte that starts no value, or an earlier fault.
const (
	Invalid Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

var kindOf = [256]Kind{
	'n': Null, 't': Bool, 'f': Bool, '"': String, '[': Array, '{': Object, '-': Number,
	'0': Number, '1': Number, '2': Number, '3': Number, '4': Number,
	'5': Number, '6': Number, '7': Number, '8': Number, '9': Number,
}

// Error is a fault in the input. It holds none of the input's bytes.
type Error struct {
	Offset  int
	Problem string
}

func (e *Error) Error() string {
	return fmt.Sprintf("invalid JSON at byte %d: %s", e.Offset, e.Problem)
}

// Scanner reads one JSON text. The zero value is ready for Reset.
type Scanner struct {
	data  []byte
	pos   int
	depth int
	// opened is set between a container's start and its first member, where no comma belongs.
	opened  bool
	err     error
	scratch []byte
	// skipped takes the pieces of a string that nobody wants, so that scratch outlasts a Skip.
	skipped [16 + utf8.UTFMax]byte
}

// Reset starts on another text, which may begin with a byte order mark.
func (s *Scanner) Reset(data []byte) {
	s.data, s.pos, s.depth, s.opened, s.err = data, 0, 0, false, nil
	s.Take("\xef\xbb\xbf")
}

// Err returns the first fault so far.
func (s *Scanner) Err() error { return s.err }

// End checks that only white space remains, and returns the first fault.
func (s *Scanner) End() error {
	if s.next(); s.pos < len(s.data) {
		s.fail(s.pos, "more follows the value")
	}
	return s.err
}

func (s *Scanner) fail(at int, problem string) {
	if s.err == nil {
		if at >= len(s.data) {
			at, problem = len(s.data), "it ends too early"
		}
		s.err = &Error{at, problem}
	}
	s.pos = len(s.data)
}

// next moves past white space and returns the byte there, or 0 at the end.
func (s *Scanner) next() byte {
	for ; uint(s.pos) < uint(len(s.data)); s.pos++ {
		if c := s.data[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

// Peek returns the kind of the next value without taking it.
func (s *Scanner) Peek() Kind { return kindOf[s.next()] }

// Rest returns the input from the next token on.
func (s *Scanner) Rest() []byte {
	s.next()
	return s.data[s.pos:]
}

// Take moves past these very bytes if they come next. The caller vouches that they are valid here:
// a key with its colon, or a whole string, array or object.
func (s *Scanner) Take(known string) bool {
	end := s.pos + len(known)
	if end > len(s.data) || string(s.data[s.pos:end]) != known {
		return false
	}
	s.pos = end
	return true
}

// Advance moves past the first n bytes of Rest, which the caller vouches for as a whole value.
func (s *Scanner) Advance(n int) { s.pos += n }

// Object enters an object. More steps through it.
func (s *Scanner) Object() { s.enter('{', "want an object") }

// Array enters an array. MoreElements steps through it.
func (s *Scanner) Array() { s.enter('[', "want an array") }

func (s *Scanner) enter(opener byte, problem string) {
	switch {
	case s.next() != opener:
		s.fail(s.pos, problem)
	case s.depth == cdc.MaxNesting:
		s.fail(s.pos, fmt.Sprintf("values nest more than %d deep", cdc.MaxNesting))
	default:
		s.pos++
		s.depth++
		s.opened = true
	}
}

// More reports whether a key follows, and otherwise leaves the object.
func (s *Scanner) More() bool { return s.more('}') }

// MoreElements reports whether an element follows, and otherwise leaves the array.
func (s *Scanner) MoreElements() bool { return s.more(']') }

func (s *Scanner) more(closer byte) bool {
	c, opened := s.next(), s.opened
	s.opened = false
	switch {
	case c == ',' && !opened:
		s.pos++
		s.next()
		return true
	case c == closer:
		s.pos++
		s.depth--
		return false
	case !opened:
		s.fail(s.pos, "want a comma or a closing bracket")
	}
	return s.err == nil
}

// Key takes a key and its colon. The result lasts as Text's does.
func (s *Scanner) Key() []byte {
	// Most keys are plain, and have the colon right after them.
	if data, start := s.data, s.pos+1; start < len(data) && data[start-1] == '"' {
		if end := plainUntil(data, start); end+1 < len(data) && data[end] == '"' && data[end+1] == ':' {
			s.pos = end + 2
			return data[start:end]
		}
	}
	key := s.Text()
	s.colon()
	return key
}

func (s *Scanner) colon() {
	if s.next() != ':' {
		s.fail(s.pos, "want a colon")
		return
	}
	s.pos++
}

// Null takes the next value if it is null.
func (s *Scanner) Null() bool { return s.next() == 'n' && s.Take("null") }

// boolWords are false and true, loaded as little-endian and shifted to the top.
var boolWords = [2]uint64{0x65736c6166 << 24, 0x65757274 << 32}

// boolAt reads true or false as 1 or 0, with one test for both, since the processor cannot guess which comes.
func boolAt(word uint64) (isTrue uint64, ok bool) {
	isTrue = word >> 4 & 1 // set in 't' and not in 'f'
	return isTrue, word<<(24+isTrue*8) == boolWords[isTrue]
}

// Bool takes true or false.
func (s *Scanner) Bool() bool {
	s.next()
	if s.Take("true") {
		return true
	}
	if !s.Take("false") {
		s.fail(s.pos, "want true or false")
	}
	return false
}

// Skip checks and takes any value, and returns its text, which is part of the input.
func (s *Scanner) Skip() []byte {
	s.next()
	start := s.pos
	if s.skip(); s.err != nil {
		return nil
	}
	return s.data[start:s.pos]
}

// Delimit is Skip for an object that the caller will scan later, which is when a fault in it may show.
func (s *Scanner) Delimit() []byte {
	// With no object inside, a brace after an even number of quotes is the closing one.
	// Each of these searches takes many bytes at a step.
	if rest := s.Rest(); len(rest) > 0 && rest[0] == '{' {
		inside := rest[1:max(bytes.IndexByte(rest, '}'), 1)]
		if len(inside) > 0 && bytes.IndexByte(inside, '{') < 0 && countQuotes(inside)%2 == 0 {
			s.pos += len(inside) + 2
			return rest[:len(inside)+2]
		}
	}
	return s.Skip()
}

// countQuotes leaves out those that are escaped.
func countQuotes(text []byte) int {
	count := bytes.Count(text, []byte{'"'})
	for at := bytes.IndexByte(text, '\\'); at >= 0 && at+1 < len(text); at = bytes.IndexByte(text, '\\') {
		if text[at+1] == '"' {
			count--
		}
		text = text[at+2:]
	}
	return count
}

func (s *Scanner) skip() {
	switch s.Peek() {
	case String:
		s.skipString()
	case Number:
		s.Number()
	case Bool:
		s.Bool()
	case Object:
		for s.Object(); s.More(); s.skip() {
			s.skipString()
			s.colon()
		}
	case Array:
		for s.Array(); s.MoreElements(); {
			s.skip()
		}
	default:
		if !s.Take("null") {
			s.fail(s.pos, "want a value")
		}
	}
}

// Scalar takes any value, and returns a string's content or another value's text. The result lasts as Text's does.
func (s *Scanner) Scalar() []byte {
	if s.Peek() == String {
		return s.Text()
	}
	return s.Skip()
}

// AppendCompact takes any value, and adds its text to dst without the white space between tokens.
func (s *Scanner) AppendCompact(dst []byte) []byte {
	raw := s.Skip()
	if !bytes.ContainsAny(raw, " \t\r\n") {
		return append(dst, raw...)
	}
	for part := (Scanner{data: raw}); part.next() != 0; {
		start := part.pos
		if raw[start] == '"' {
			part.skipString()
		} else {
			part.pos++
		}
		dst = append(dst, raw[start:part.pos]...)
	}
	return dst
}
