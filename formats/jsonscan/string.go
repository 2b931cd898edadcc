package jsonscan

import (
	"math/bits"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	fastutf8 "github.com/segmentio/asm/utf8"

	"culvert/formats/plain"
)

// Text takes a string and returns its content, which is valid UTF-8. The result is part of
// the input, or, if the string has escapes, lasts until the next Text, Key or Scalar.
func (s *Scanner) Text() []byte { return s.readString(true) }

// skipString checks and takes a string.
func (s *Scanner) skipString() { s.readString(false) }

// ones has 1 in each byte of a word, and highs has each byte's top bit.
const ones, highs = 0x0101010101010101, 0x8080808080808080

// special marks the first of eight bytes that is a quote, a backslash, a control or not ASCII; later marks
// mean nothing. Flipping bit 1 puts the quote next to the controls, so one subtraction finds both.
func special(w uint64) uint64 {
	return (((w ^ ones*2) - ones*0x21) | ((w ^ ones*'\\') - ones) | w) & highs
}

// stops is special, but passes over the bytes that are not ASCII.
func stops(w uint64) uint64 {
	return (((w ^ ones*2) - ones*0x21) | ((w ^ ones*'\\') - ones)) &^ w & highs
}

// firstMarked returns the index of the first mark in two words from special, which have one at least.
func firstMarked(low, high uint64) int {
	first := bits.TrailingZeros64(low)
	return (first + first>>6*bits.TrailingZeros64(high)) >> 3
}

// plainUntil moves i to the first special byte, or to one of the last seven bytes.
func plainUntil(data []byte, i int) int {
	for ; i+8 <= len(data); i += 8 {
		if found := special(le.Uint64(data[i : i+8])); found != 0 {
			return i + bits.TrailingZeros64(found)>>3
		}
	}
	return i
}

// readString checks and takes a string, and returns its content if that is wanted.
func (s *Scanner) readString(wanted bool) []byte {
	if s.next() != '"' {
		s.fail(s.pos, "want a string")
		return nil
	}
	data, start := s.data, s.pos+1
	if end := plainUntil(data, start); end < len(data) && data[end] == '"' {
		s.pos = end + 1
		return data[start:end]
	}
	return s.readMixed(start, wanted)
}

// readMixed reads a string that may have escapes and text beyond ASCII. Neither comes where a branch predictor
// can guess, so it copies sixteen bytes at a step whatever they hold, and checks the UTF-8 at the end.
func (s *Scanner) readMixed(start int, wanted bool) []byte {
	data, text := s.data, s.scratch[:cap(s.scratch)]
	var seen uint64
	var last [16]byte
	for i, n := start, 0; ; {
		if !wanted {
			text, n = s.skipped[:], 0
		} else if n+16+utf8.UTFMax > len(text) {
			s.scratch = slices.Grow(text[:n], n+64)
			text = s.scratch[:cap(s.scratch)]
		}
		block := &last
		if i+16 <= len(data) {
			block = (*[16]byte)(data[i:])
		} else {
			clear(last[copy(last[:], data[i:]):]) // a zero is a control character, and so ends the search
		}
		*(*[16]byte)(text[n:]) = *block
		low, high := le.Uint64(block[:8]), le.Uint64(block[8:])
		seen |= low | high
		if low, high = stops(low), stops(high); low|high == 0 {
			i, n = i+16, n+16
			continue
		}
		stop := firstMarked(low, high)
		switch i, n = i+stop, n+stop; block[stop&15] {
		case '"':
			if seen&highs != 0 && !fastutf8.Valid(data[start:i]) {
				s.fail(start+plain.UTF8Bytes(data[start:i]), "a string is not UTF-8")
				return nil
			}
			if s.pos = i + 1; n == i-start {
				return data[start:i]
			}
			return text[:n]
		case '\\':
			if i+1 < len(data) && shortEscapes[data[i+1]] != 0 {
				text[n] = shortEscapes[data[i+1]]
				i, n = i+2, n+1
				continue
			}
			r, size := codeAt(data, i), len(`\u0000`)
			if r < 0 {
				s.fail(i, "a string has an unknown escape")
				return nil
			}
			if wanted && utf16.IsSurrogate(r) {
				// UTF-8 cannot hold half a pair, and a replacement character would change the value.
				if r, size = utf16.DecodeRune(r, codeAt(data, i+size)), 2*size; r == utf8.RuneError {
					s.fail(i, "a string has half of a surrogate pair")
					return nil
				}
			}
			i, n = i+size, n+utf8.EncodeRune(text[n:], r)
		default:
			s.fail(i, "a string has a control character that is not escaped")
			return nil
		}
	}
}

var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// hexValues is negative for a byte that is no digit.
var hexValues = func() (values [256]int8) {
	for c := range values {
		values[c] = int8(max(strings.IndexByte("0123456789abcdef", byte(c)), strings.IndexByte("0123456789ABCDEF", byte(c))))
	}
	return values
}()

// codeAt reads an escape of the form \u0041 at i. The result is negative if there is none.
func codeAt(data []byte, i int) rune {
	b := data[i:]
	if len(b) < 6 || string(b[:2]) != `\u` {
		return -1
	}
	return rune(hexValues[b[2]])<<12 | rune(hexValues[b[3]])<<8 | rune(hexValues[b[4]])<<4 | rune(hexValues[b[5]])
}
