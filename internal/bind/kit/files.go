package kit

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"text/template"
)

// File is a file to write. Its name is relative, with slashes.
type File struct {
	Name       string
	Content    []byte
	Executable bool
}

// Mode returns the file's permissions.
func (f File) Mode() fs.FileMode {
	if f.Executable {
		return 0o755
	}
	return 0o644
}

// Files returns embedded files, in the order of their names.
func Files(embedded fs.FS) []File {
	files, err := Read(embedded)
	if err != nil {
		panic(err) // they are part of the binary
	}
	return files
}

// Read returns all the files of a tree, in the order of their names.
func Read(tree fs.FS) (files []File, err error) {
	err = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, err := fs.ReadFile(tree, name)
		files = append(files, File{name, content, info.Mode()&0o100 != 0})
		return err
	})
	return files, err
}

// Write replaces each file in one step, so that a process which has the old one mapped is not disturbed.
func Write(folder string, files ...File) error {
	for _, f := range files {
		path := filepath.Join(folder, f.Name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		err := os.WriteFile(path+".new", f.Content, f.Mode())
		if err == nil {
			err = os.Rename(path+".new", path)
		}
		if err != nil {
			_ = os.Remove(path + ".new")
			return err
		}
	}
	return nil
}

// Renderer makes files from a language's templates, and remembers the first failure.
type Renderer struct {
	templates *template.Template
	Files     []File
	Err       error
}

// NewRenderer parses templates/*.tmpl.
func NewRenderer(embedded fs.FS, functions template.FuncMap) *Renderer {
	shared := template.FuncMap{"join": strings.Join}
	return &Renderer{templates: template.Must(template.New("").Funcs(shared).Funcs(functions).ParseFS(embedded, "templates/*.tmpl"))}
}

// Render adds a file.
func (r *Renderer) Render(name, template string, data any) {
	var content bytes.Buffer
	if r.Err == nil {
		r.Err = r.templates.ExecuteTemplate(&content, template+".tmpl", data)
	}
	r.Add(name, content.Bytes())
}

// Add adds a file as it is.
func (r *Renderer) Add(name string, content []byte) {
	r.Files = append(r.Files, File{Name: name, Content: content})
}

// Write writes the files.
func (r *Renderer) Write(folder string) error {
	if r.Err != nil {
		return r.Err
	}
	return Write(folder, r.Files...)
}
