package rt

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"graft/internal/compare"
)

// check runs Go on a record at once, for a test suite, and replies with how the sides differ, or with "".
func check(c *Call) {
	function, migration, folder := uint32(c.Uint()), c.Text(), c.Text()
	f := c.library.Signatures[function]
	r, err := c.library.readRecord(c.Bytes())
	if err == nil && r.awaitsGo() {
		r.runGo(function)
	}
	if err == nil {
		err = r.show(f)
	}
	if err == nil && !r.Same {
		err = r.differences(folder, migration)
	}
	if err == nil {
		c.PutString("")
		return
	}
	arguments := string(r.Arguments[:min(len(r.Arguments), 2000)])
	c.PutString(fmt.Sprintf("%s: %s differs from legacy for %s: %v", migration, f.Name, arguments, err))
}

// JSON returns what is compared of an answer that is a result or an exception.
func (a *Answer) JSON() []byte {
	if a.Exception == nil {
		return a.Result
	}
	text, _ := json.Marshal(map[string]*Exception{"exception": a.Exception}) // strings always marshal
	return text
}

func (r *record) differences(folder, migration string) error {
	if text := r.Go.Unfit + r.Go.Failed + r.Legacy.Unfit; text != "" {
		return errors.New(text)
	}
	if (r.Legacy.Exception == nil) != (r.Go.Exception == nil) { // which no rule excuses
		return fmt.Errorf("legacy gave %.500s and Go %.500s", r.Legacy.JSON(), r.Go.JSON())
	}
	var legacy, port compare.Tree
	rules, err := publishedRules(folder, migration)
	if err := errors.Join(err, legacy.ParseJSON(r.Legacy.JSON()), port.ParseJSON(r.Go.JSON())); err != nil {
		return err
	}
	var comparer compare.Comparer
	comparer.Begin(rules, compare.Call{})
	comparer.Values(legacy.Root(), port.Root())
	var found []string
	for _, d := range comparer.End() {
		found = append(found, fmt.Sprintf("%s (%s) is %s in legacy and %s in Go", d.Path, d.Kind, d.Legacy, d.Go))
	}
	if found == nil {
		return nil
	}
	return errors.New(strings.Join(found, "; "))
}

// RulesVersion is that of Rules. A new field does not change it.
const RulesVersion = 1

// Rules is the file in which a migration's compare rules are published.
type Rules struct {
	Version int            `json:"version"`
	Rules   []compare.Rule `json:"rules"`
}

func publishedRules(folder, migration string) (*compare.Rules, error) {
	text, err := os.ReadFile(filepath.Join(folder, migration+".rules"))
	if folder == "" || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var file Rules
	if err == nil {
		err = json.Unmarshal(text, &file)
	}
	if err != nil {
		return nil, fmt.Errorf("its rules cannot be read: %w", err)
	}
	if file.Version > RulesVersion {
		return nil, fmt.Errorf("its rules are in format %d, from a later graft: run `graft bind` again with that", file.Version)
	}
	return compare.Compile(file.Rules)
}
