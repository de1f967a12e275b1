package check

import (
	"bytes"
	"errors"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"slices"
	"strings"

	"npulab/internal/callsite"
)

// A cell is parsed twice: once as a file with its statements blanked out, and
// once as a function body with its declarations blanked out. Both keep every
// byte where it was, below one added line.
const (
	entryName  = "_cell"
	fileHeader = "package main\n"
	bodyHeader = "package main; func " + entryName + "() {\n"
)

type parsed struct {
	Text
	decls *ast.File
	body  *ast.File // nil if the cell is a whole Go file, whose variables are package-level
}

func (p *parsed) entry() *ast.FuncDecl { return p.body.Decls[0].(*ast.FuncDecl) }

// A chunk is the text up to a semicolon outside any bracket, with the comments after it.
type chunk struct {
	start, end int
	kind       token.Token // its keyword if it is a declaration, otherwise ILLEGAL
	name       string      // of a function
}

type lexeme struct {
	token.Token
	text   string
	offset int
}

// split cuts code into chunks, or says at which offset its brackets go wrong.
func split(code string) (chunks []chunk, badOffset int, complaint string) {
	var s scanner.Scanner
	file := token.NewFileSet().AddFile("", -1, len(code))
	s.Init(file, []byte(code), func(pos token.Position, message string) {
		if complaint == "" {
			badOffset, complaint = pos.Offset, message
		}
	}, 0)
	var outer, open []lexeme // of this chunk, outside brackets; the unclosed brackets
	for complaint == "" {
		pos, tok, text := s.Scan()
		l := lexeme{tok, text, file.Offset(pos)}
		if len(open) == 0 && (tok == token.SEMICOLON || tok == token.EOF) {
			if len(outer) > 0 {
				if len(chunks) > 0 {
					chunks[len(chunks)-1].end = outer[0].offset
				}
				chunks = append(chunks, classify(outer, len(code)))
			}
			if outer = nil; tok == token.EOF {
				break
			}
			continue
		}
		if len(open) == 0 {
			outer = append(outer, l)
		}
		switch tok {
		case token.LPAREN, token.LBRACK, token.LBRACE:
			open = append(open, l)
		case token.RPAREN, token.RBRACK, token.RBRACE:
			if len(open) == 0 || closers[open[len(open)-1].Token] != tok {
				return nil, l.offset, "unexpected " + tok.String()
			}
			open = open[:len(open)-1]
		case token.EOF:
			last := open[len(open)-1]
			return nil, last.offset, "this " + last.String() + " is never closed"
		}
	}
	return chunks, badOffset, complaint
}

var closers = map[token.Token]token.Token{token.LPAREN: token.RPAREN, token.LBRACK: token.RBRACK, token.LBRACE: token.RBRACE}

func classify(outer []lexeme, end int) chunk {
	c := chunk{start: outer[0].offset, end: end}
	starts := func(tokens ...token.Token) bool {
		return len(outer) >= len(tokens) && slices.EqualFunc(outer[:len(tokens)], tokens, func(l lexeme, t token.Token) bool { return l.Token == t })
	}
	switch {
	case starts(token.FUNC, token.IDENT):
		c.kind, c.name = token.FUNC, outer[1].text
	case starts(token.FUNC, token.LPAREN, token.IDENT, token.LPAREN),
		starts(token.PACKAGE), starts(token.IMPORT), starts(token.CONST), starts(token.TYPE), starts(token.VAR):
		c.kind = outer[0].Token
	}
	return c
}

// isWholeFile reports whether the chunks are a Go file: no statements, and a
// package clause, main or init.
func isWholeFile(chunks []chunk) bool {
	return !slices.ContainsFunc(chunks, func(c chunk) bool { return c.kind == token.ILLEGAL }) &&
		slices.ContainsFunc(chunks, func(c chunk) bool { return c.kind == token.PACKAGE || c.name == "main" || c.name == "init" })
}

func (s *Scope) parse(text Text) (*parsed, error) {
	text.Code = strings.TrimPrefix(text.Code, "\uFEFF")
	p := &parsed{Text: text}
	chunks, badOffset, complaint := split(text.Code)
	blank := bytes.Repeat([]byte{' '}, len(text.Code))
	for i := range blank {
		if text.Code[i] == '\n' {
			blank[i] = '\n'
		}
	}
	if complaint != "" {
		file, _ := s.parseFile(p, fileHeader+string(blank)+"\n")
		return nil, problem(file.FileStart+token.Pos(len(fileHeader)+badOffset), "syntax error: %s", complaint)
	}
	// Imports get a file of their own, as they may come after anything.
	imports, decls, body := slices.Clone(blank), slices.Clone(blank), []byte(text.Code)
	wholeFile := isWholeFile(chunks)
	for _, c := range chunks {
		switch {
		case c.kind == token.ILLEGAL, c.kind == token.VAR && !wholeFile:
			continue
		case c.kind == token.IMPORT:
			copy(imports[c.start:c.end], text.Code[c.start:])
		case c.kind != token.PACKAGE:
			copy(decls[c.start:c.end], text.Code[c.start:])
		}
		copy(body[c.start:c.end], blank[c.start:])
	}
	var problems, more Problems
	p.decls, problems = s.parseFile(p, fileHeader+string(decls)+"\n")
	if !bytes.Equal(imports, blank) {
		file, more := s.parseFile(p, fileHeader+string(imports)+"\n")
		p.decls.Imports, problems = file.Imports, append(more, problems...)
	}
	if !wholeFile {
		p.body, more = s.parseFile(p, bodyHeader+string(body)+"\n}\n")
		problems = append(problems, more...)
	}
	if problems != nil {
		return nil, s.inOrder(problems)[:1]
	}
	return p, nil
}

func (s *Scope) parseFile(p *parsed, source string) (*ast.File, Problems) {
	fset := s.library.Fset
	tree, err := parser.ParseFile(fset, p.Name, source, parser.SkipObjectResolution)
	file := fset.File(tree.FileStart)
	file.AddLineColumnInfo(strings.IndexByte(source, '\n')+1, p.Name, p.Line, 1)
	s.origins.Store(file, p.Text)
	if list, ok := errors.AsType[scanner.ErrorList](err); ok {
		offset := min(list[0].Pos.Offset, strings.IndexByte(source, '\n')+1+len(strings.TrimRight(p.Code, " \t\r\n")))
		message := list[0].Msg
		if before, _, found := strings.Cut(message, ", found "); found && offset < list[0].Pos.Offset {
			message = before + " at the end of the cell"
		}
		return tree, problem(file.Pos(offset), "syntax error: %s", message)
	}
	callsite.NoteCell(file, tree)
	return tree, nil
}
