package python

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	"graft/internal/bind/kit"
)

// writeWheel packs a folder into its own dist, in the binary distribution format of PEP 427.
func writeWheel(folder, module string, job *kit.Job, platform string) error {
	files, err := kit.Read(os.DirFS(folder))
	if err != nil {
		return err
	}
	name := regexp.MustCompile(`_+`).ReplaceAllString(module, "_")
	if strings.HasSuffix(name, "_") { // which a project's name cannot
		name += "go"
	}
	release, tag := name+"-"+job.Version, "cp310-abi3-"+strings.NewReplacer("-", "_", ".", "_").Replace(platform)
	info := release + ".dist-info/"
	files = append(files,
		kit.File{Name: info + "METADATA", Content: fmt.Appendf(nil,
			"Metadata-Version: 2.1\nName: %s\nVersion: %s\nSummary: The Go package %s, for Python\nRequires-Python: >=3.10\n", name, job.Version, job.Packages[0].Path)},
		kit.File{Name: info + "WHEEL", Content: fmt.Appendf(nil, "Wheel-Version: 1.0\nGenerator: graft\nRoot-Is-Purelib: false\nTag: %s\n", tag)})
	var record []byte
	for _, f := range files {
		sum := sha256.Sum256(f.Content)
		record = fmt.Appendf(record, "%s,sha256=%s,%d\n", f.Name, base64.RawURLEncoding.EncodeToString(sum[:]), len(f.Content))
	}
	files = append(files, kit.File{Name: info + "RECORD", Content: append(record, info+"RECORD,,\n"...)})

	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) })
	for _, f := range files {
		header := &zip.FileHeader{Name: f.Name, Method: zip.Deflate, Modified: time.Now()}
		header.SetMode(f.Mode())
		w, err := archive.CreateHeader(header)
		if err == nil {
			_, err = w.Write(f.Content)
		}
		if err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return kit.Write(folder, kit.File{Name: "dist/" + release + "-" + tag + ".whl", Content: wheel.Bytes()})
}
