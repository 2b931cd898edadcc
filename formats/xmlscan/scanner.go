// Package xmlscan is the XML scanner behind XML files, workbooks and XmlParse. It allocates nothing per token,
// which encoding/xml does. It knows only XML's own five entities, so a document can neither fetch anything nor grow.
package xmlscan

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"culvert/cdc"
)

// Kind is a kind of token. Declarations and processing instructions give none.
type Kind uint8

// The kinds. An empty element gives a Start and an End, and a CDATA section is Text.
const (
	Start Kind = iota + 1
	End
	Text
	Comment
)

// A Name is an element's or attribute's, as the document writes it.
type Name struct{ Prefix, Local []byte }

// An Attribute has its references replaced.
type Attribute struct {
	Name
	Value []byte
}

// Scanner reads UTF-8 text whose tags nest properly. It takes any number of outermost elements.
type Scanner struct {
	// Name and Attributes are those of a Start, and Text is that of a Text or a Comment.
	// They last until the next token or, if the input came from Reset, until the next Reset.
	Name
	Attributes []Attribute
	Text       []byte

	input
	// open has the open elements, and names their names as written, one after another.
	open  []element
	names []byte
	// closing is set after the Start of an empty element.
	closing bool
	decoded []byte
}

// element has the places in names where a name and its local part start.
type element struct{ name, local int }

var (
	errShort    = errors.New("the XML is cut short")
	errMismatch = errors.New("an end tag does not match its start tag")
	errDeep     = fmt.Errorf("the XML is over the limit of %d nesting levels", cdc.MaxNesting)
)

// New returns a scanner of a stream. It ignores the encoding that the document declares.
func New(in io.Reader) *Scanner { return &Scanner{input: input{reader: in}} }

// Reset starts on a whole document, which may begin with a byte order mark. The zero Scanner is ready for it.
func (s *Scanner) Reset(text []byte) {
	s.open, s.names, s.closing, s.decoded = s.open[:0], s.names[:0], false, s.decoded[:0]
	s.input = input{ended: io.EOF}
	s.admit(bytes.TrimPrefix(text, []byte("\ufeff")))
}

// Depth counts the open elements.
func (s *Scanner) Depth() int { return len(s.open) }

// Within reports whether the innermost open elements have these local names.
func (s *Scanner) Within(path []string) bool {
	end := len(s.names)
	for i := 1; i <= len(path); i++ {
		if i > len(s.open) || string(s.names[s.open[len(s.open)-i].local:end]) != path[len(path)-i] {
			return false
		}
		end = s.open[len(s.open)-i].name
	}
	return true
}

// Attribute returns the value of a Start's attribute of this local name, or nil.
func (s *Scanner) Attribute(local string) []byte {
	for i := range s.Attributes {
		if a := &s.Attributes[i]; string(a.Local) == local {
			return a.Value
		}
	}
	return nil
}

// Next takes a token, or returns io.EOF after the last. An error holds none of the document's text.
func (s *Scanner) Next() (Kind, error) {
	if s.closing {
		return s.close(), nil
	}
	for {
		if s.reader != nil {
			s.decoded = s.decoded[:0]
		}
		from := s.rest
		kind, err := s.token()
		switch {
		case err == nil && kind != 0:
			return kind, nil
		case err == nil:
		case len(s.rest) >= len("<![CDATA["): // the fault is not for lack of what comes next
			return 0, s.locate(err)
		case s.ended == nil:
			s.rest = from
			s.fill()
		case !errors.Is(s.ended, io.EOF):
			return 0, s.locate(s.ended)
		case len(from) == 0 && len(s.open) == 0:
			return 0, io.EOF
		case len(s.rest) == 0:
			return 0, s.locate(errShort)
		default:
			return 0, s.locate(err)
		}
	}
}

// AppendText reads to the end of the element that has just started, adds the text in it,
// and reports whether it held elements too.
func (s *Scanner) AppendText(dst []byte) (_ []byte, nested bool, err error) {
	for depth := len(s.open); len(s.open) >= depth; {
		kind, err := s.Next()
		if err != nil {
			return nil, false, err
		}
		if nested = nested || kind == Start; kind == Text {
			dst = append(dst, s.Text...)
		}
	}
	return dst, nested, nil
}

// token reads one piece of markup or text, and returns 0 for one that is no token.
// After an error the elements are as they were, so that it can be tried again on more input.
func (s *Scanner) token() (_ Kind, err error) {
	switch {
	case len(s.rest) == 0:
		return 0, errShort
	case s.rest[0] != '<':
		return Text, s.text()
	case s.cut("</"):
		return s.endTag()
	case len(s.rest) > 1 && nameBytes[s.rest[1]] == letter:
		return Start, s.startTag()
	case s.cut("<?"):
		_, err = s.until("?>")
		return 0, err
	case s.cut("<!--"):
		s.Text, err = s.until("-->")
		return Comment, err
	case s.cut("<![CDATA["):
		if s.Text, err = s.until("]]>"); err == nil {
			s.Text, err = s.decode(s.Text, inCDATA)
		}
		return Text, err
	case len(s.open) == 0 && s.cut("<!DOCTYPE"):
		return 0, s.skipDoctype()
	}
	s.rest = s.rest[len("<"):]
	return 0, errors.New("a tag has no name")
}

func (s *Scanner) text() (err error) {
	size := bytes.IndexByte(s.rest, '<')
	if size < 0 {
		if size = len(s.rest); !errors.Is(s.ended, io.EOF) {
			s.rest = s.rest[size:]
			return errShort
		}
	}
	s.Text, err = s.decode(s.rest[:size], inText)
	s.rest = s.rest[size:]
	return err
}

func (s *Scanner) endTag() (Kind, error) {
	if len(s.open) == 0 {
		return 0, errMismatch
	}
	name := s.names[s.open[len(s.open)-1].name:]
	size := min(len(name), len(s.rest))
	if !bytes.Equal(s.rest[:size], name[:size]) {
		return 0, errMismatch
	}
	s.rest = s.rest[size:]
	if s.skipSpace(); !s.cut(">") {
		return 0, errMismatch
	}
	return s.close(), nil
}

func (s *Scanner) close() Kind {
	last := len(s.open) - 1
	s.open, s.names, s.closing = s.open[:last], s.names[:s.open[last].name], false
	return End
}
