package xmlscan

import (
	"bytes"
	"errors"
	"strconv"
	"unicode/utf8"
)

// A context is a place where text can stand.
type context uint8

const (
	inText context = 1 << iota
	inCDATA
	inAttribute
)

// special has, for each byte, the contexts in which it does not stand for itself.
var special = [256]context{
	'\r': inText | inCDATA | inAttribute, '&': inText | inAttribute, '\n': inAttribute, '\t': inAttribute, '<': inAttribute,
}

var (
	errUnclosed = errors.New("an attribute's value is not closed")
	errEntity   = errors.New("an & starts neither a character's number nor one of XML's five entities; other entities are never expanded")
)

func plainBytes(text []byte, where context) int {
	for i, b := range text {
		if special[b]&where != 0 {
			return i
		}
	}
	return len(text)
}

// decode replaces references, and line breaks as XML says: by \n in text, and by a space in an attribute.
func (s *Scanner) decode(text []byte, where context) ([]byte, error) {
	at, start := plainBytes(text, where), len(s.decoded)
	if at == len(text) {
		return text, nil
	}
	for ; at < len(text); at = plainBytes(text, where) {
		s.decoded = append(s.decoded, text[:at]...)
		b, r := text[at], '\n'
		switch text = text[at+1:]; {
		case b == '<':
			return nil, errUnclosed
		case b == '&':
			name, rest, closed := bytes.Cut(text, []byte(";"))
			if r, text = reference(name), rest; !closed || r == 0 || !utf8.ValidRune(r) {
				return nil, errEntity
			}
		case where == inAttribute:
			r = ' '
		}
		if b == '\r' {
			text = bytes.TrimPrefix(text, []byte("\n"))
		}
		s.decoded = utf8.AppendRune(s.decoded, r)
	}
	s.decoded = append(s.decoded, text...)
	return s.decoded[start:], nil
}

var entities = map[string]rune{"lt": '<', "gt": '>', "amp": '&', "apos": '\'', "quot": '"'}

// reference returns the character that &name; stands for, or 0.
func reference(name []byte) rune {
	digits, numeric := bytes.CutPrefix(name, []byte("#"))
	if !numeric {
		return entities[string(name)]
	}
	base := 10
	if hex, isHex := bytes.CutPrefix(digits, []byte("x")); isHex {
		digits, base = hex, 16
	}
	n, _ := strconv.ParseUint(string(digits), base, 31) // a fault gives 0, or a number that is no character's
	return rune(n)
}
