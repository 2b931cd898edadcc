package xmlscan

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"culvert/cdc"
	"culvert/internal/expect"
)

const sample = "<?xml version='1.0'?>\r\n<!DOCTYPE o [<!-- it's --><!ENTITY e '>'>]>" +
	"<o id = \"7\" p:note='a\r\nb&#10;&lt;'><!--c--><p:n>汉😀 &amp;\r\n<![CDATA[<&\r>]]></p:n ><e/></o>\n"

// spell lists a scanner's tokens, up to its error.
func spell(s *Scanner) (tokens []string, err error) {
	for {
		s.Mark()
		switch kind, err := s.Next(); kind {
		case Start:
			tokens = append(tokens, fmt.Sprintf("<%s:%s", s.Prefix, s.Local))
			for _, a := range s.Attributes {
				tokens = append(tokens, fmt.Sprintf("@%s:%s=%s", a.Prefix, a.Local, a.Value))
			}
		case End:
			tokens = append(tokens, ">")
		case Text:
			tokens = append(tokens, "="+string(s.Text))
		case Comment:
			tokens = append(tokens, "!")
		default:
			return tokens, err
		}
	}
}

func spellWhole(text string) ([]string, error) {
	var s Scanner
	s.Reset([]byte(text))
	return spell(&s)
}

func TestTokens(t *testing.T) {
	want := []string{"=\n", "<:o", "@:id=7", "@p:note=a b\n<", "!", "<p:n", "=汉😀 &\n", "=<&\n>", ">", "<:e", ">", ">", "=\n"}
	if got, err := spellWhole("\ufeff" + sample); !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestFaultsAreNamedAndPlaced(t *testing.T) {
	for text, want := range map[string]string{
		"<a>\n汉</b>":               "line 2, column 6: an end tag does not match",
		"<a></ab>":                 "line 1, column 7: an end tag does not match",
		"<a><b/>":                  "line 1, column 8: the XML is cut short",
		"<a>x\x00\x00</a>":         "line 1, column 5: the XML is not UTF-8 text",
		"<a/>\xe6":                 "line 1, column 5: the XML is not UTF-8 text",
		"<a>&nbsp;</a>":            "five entities",
		"<a b='<'/>":               "not closed",
		"<a><!DOCTYPE a></a>":      "no name",
		strings.Repeat("<a>", 999): "128 nesting levels",
		"<a" + strings.Repeat(" b=''", maxAttributes+1) + "/>": "262144 attributes",
	} {
		if _, err := spell(New(strings.NewReader(text))); !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestAFailedReadIsNotTheEnd(t *testing.T) {
	tokens, err := spell(New(io.MultiReader(strings.NewReader("<a/>"), iotest.ErrReader(io.ErrUnexpectedEOF))))
	if len(tokens) != 2 || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q and %v", tokens, err)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = 'x'
	}
	return len(p), nil
}

func TestAnEndlessTokenIsRefusedInBoundedMemory(t *testing.T) {
	// The buffer's doublings add up to four times the limit, and the race detector makes each one twice.
	expect.AllocatesUnder(t, 9*cdc.MaxRecordBytes, func() {
		if _, err := spell(New(io.MultiReader(strings.NewReader("<a b='"), endless{}))); !errors.Is(err, errTooLarge) {
			t.Errorf("got %v", err)
		}
	})
}

// expectStreamAgrees has a stream's first read end at a given byte of text.
func expectStreamAgrees(t *testing.T, text string, at int) {
	text = "<?" + strings.Repeat("\n", readBytes-at-len("<??>")) + "?>" + text
	want, wantErr := spellWhole(text)
	if got, err := spell(New(strings.NewReader(text))); !slices.Equal(got, want) || err.Error() != wantErr.Error() {
		t.Fatalf("cut at %d: got %q and %v, want %q and %v", at, got, err, want, wantErr)
	}
}

func TestAReadMayEndAnywhere(t *testing.T) {
	for at := range len(sample) {
		expectStreamAgrees(t, sample, at)
		expectStreamAgrees(t, sample[:at]+"\xff"+sample[at:], at/2)
		expectStreamAgrees(t, sample[:at], at/2)
	}
}

// quirks are where encoding/xml has rules of its own: declarations, names with a stray colon, and references to no character.
var quirks = regexp.MustCompile(`<!(?:[^-\[]|$)|[<\s'"]:|:[^\pL_]|:[^\s<>]*:|&#x?0*;|&#x?[0-9a-fA-F]{4}|^\x{feff}|\x00`)

func FuzzAgreesWithEncodingXML(f *testing.F) {
	f.Add(sample, uint8(40))
	f.Add("<a b='&#x41;'>x\r\n<![CDATA[<]]>&lt;<!-- c --><p:b/>y</a>", uint8(9))
	f.Fuzz(func(t *testing.T, text string, at uint8) {
		expectStreamAgrees(t, text, int(at))
		want, ok := spellByOracle(text)
		if !ok || quirks.MatchString(text) || strings.ToValidUTF8(text, "") != text || strings.Count(text, "<") > cdc.MaxNesting {
			return
		}
		got, err := spellWhole(text)
		// encoding/xml leaves an attribute's white space as it is.
		blank := strings.NewReplacer("\n", " ", "\t", " ")
		same := func(a, b string) bool { return a == b || a[0] == '@' && blank.Replace(a) == blank.Replace(b) }
		if !errors.Is(err, io.EOF) || !slices.EqualFunc(got, want, same) {
			t.Fatalf("%q: got %q and %v, want %q", text, got, err, want)
		}
	})
}

func spellByOracle(text string) (tokens []string, ok bool) {
	// Only Token matches end tags, and only RawToken keeps prefixes.
	checker, oracle := xml.NewDecoder(strings.NewReader(text)), xml.NewDecoder(strings.NewReader(text))
	for {
		if _, err := checker.Token(); err != nil {
			return tokens, errors.Is(err, io.EOF)
		}
		switch token := expect.Value(oracle.RawToken()).(type) {
		case xml.StartElement:
			tokens = append(tokens, "<"+token.Name.Space+":"+token.Name.Local)
			for _, a := range token.Attr {
				tokens = append(tokens, "@"+a.Name.Space+":"+a.Name.Local+"="+a.Value)
			}
		case xml.EndElement:
			tokens = append(tokens, ">")
		case xml.CharData:
			tokens = append(tokens, "="+string(token))
		case xml.Comment:
			tokens = append(tokens, "!")
		}
	}
}
