package model

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"strings"

	"golang.org/x/tools/go/packages"
)

// docs finds doc comments by the position of the name that they describe. A package is read when it is first asked about.
type docs struct {
	unread map[*types.Package]*packages.Package
	texts  map[token.Pos]string
}

func newDocs(roots []Root) *docs {
	d := &docs{unread: map[*types.Package]*packages.Package{}, texts: map[token.Pos]string{}}
	for _, root := range roots {
		packages.Visit([]*packages.Package{root.Package}, nil, func(p *packages.Package) { d.unread[p.Types] = p })
	}
	return d
}

func (d *docs) of(object types.Object) string {
	if p := d.unread[object.Pkg()]; p != nil {
		delete(d.unread, object.Pkg())
		for _, file := range p.Syntax {
			ast.Inspect(file, d.visit)
		}
	}
	return d.texts[object.Pos()]
}

func (d *docs) visit(node ast.Node) bool {
	note := func(names []*ast.Ident, comments ...*ast.CommentGroup) {
		for _, name := range names {
			d.texts[name.Pos()] = text(cmp.Or(comments...))
		}
	}
	switch n := node.(type) {
	case *ast.FuncDecl:
		note([]*ast.Ident{n.Name}, n.Doc)
	case *ast.Field:
		note(n.Names, n.Doc, n.Comment)
	case *ast.GenDecl:
		for _, spec := range n.Specs {
			switch s := spec.(type) {
			case *ast.TypeSpec:
				note([]*ast.Ident{s.Name}, s.Doc, s.Comment, n.Doc)
			case *ast.ValueSpec:
				note(s.Names, s.Doc, s.Comment, n.Doc)
			}
		}
	}
	return true
}

func text(comment *ast.CommentGroup) string { return strings.TrimSpace(comment.Text()) }

func packageDoc(p *packages.Package) string {
	for _, file := range p.Syntax {
		if doc := text(file.Doc); doc != "" {
			return doc
		}
	}
	return ""
}
