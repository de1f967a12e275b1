package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	commandLine = regexp.MustCompile(`^\s*(?:\w+=\S+ +)*((?:npusim|npurepl|npukernel|go (?:test|run|generate|install|build|vet)) .*?)(?:\s+#.*)?$`)
	longFlag    = regexp.MustCompile(`(?:^|[\s\[{|])(--[a-z][a-z-]*)`)
	subcommand  = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
	lowerWord   = regexp.MustCompile(`^[a-z]+$`)
	testName    = regexp.MustCompile(`(?m)^func ((?:Test|Benchmark|Fuzz|Example)\w*)\(`)
)

// goFlags are the go command's own, as far as the manual uses them.
var goFlags = strings.Fields("v p run bench benchtime benchmem count cpu timeout tags race short fuzz fuzztime cpuprofile memprofile")

// commands returns all that a page mentions. Most of those in sh blocks are run too.
func (p page) commands() (commands []string) {
	lines := slices.Clone(p.spans)
	for _, b := range p.blocks {
		lines = append(lines, strings.Split(b.code, "\n")...)
	}
	for _, line := range lines {
		if found := commandLine.FindStringSubmatch(strings.ReplaceAll(line, "\n", " ")); found != nil {
			commands = append(commands, found[1])
		}
	}
	return commands
}

// checkCommand finds names that do not exist, and runs nothing but --help.
func checkCommand(root, command string) error {
	words := strings.Fields(command)
	if words[0] == "go" {
		return checkGo(root, words[1], words[2:])
	}
	path := words[:1]
	for _, word := range words[1:] {
		below := subcommands(path)
		if len(below) == 0 || !lowerWord.MatchString(word) {
			break
		}
		if !slices.Contains(below, word) {
			if len(path) > 1 {
				break // an operand, such as a folder
			}
			return fmt.Errorf("there is no command %s", word)
		}
		path = append(slices.Clip(path), word)
	}
	_, flags, _ := strings.Cut(help(path), "Flags:")
	for _, flag := range longFlag.FindAllStringSubmatch(command, -1) {
		if flag[1] != "--help" && !strings.Contains(flags, flag[1]+" ") {
			return fmt.Errorf("%s has no flag %s", strings.Join(path, " "), flag[1])
		}
	}
	return nil
}

var helps = map[string]string{}

func help(path []string) string {
	key := strings.Join(path, " ")
	if helps[key] == "" {
		out, _ := exec.Command(path[0], append(slices.Clone(path[1:]), "--help")...).Output()
		helps[key] = string(out)
	}
	return helps[key]
}

func subcommands(path []string) (names []string) {
	_, list, _ := strings.Cut(help(path), "Available Commands:")
	for _, found := range subcommand.FindAllStringSubmatch(list, -1) {
		names = append(names, found[1])
	}
	return names
}

func checkGo(root, verb string, args []string) error {
	source := ""
	for _, arg := range args {
		if !strings.HasPrefix(arg, "./") {
			continue
		}
		dir, tree := strings.CutSuffix(arg, "/...")
		files, _ := filepath.Glob(filepath.Join(root, dir, "*.go"))
		if _, err := os.Stat(filepath.Join(root, dir)); err != nil || !tree && len(files) == 0 {
			return fmt.Errorf("there is no package %s", arg)
		}
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				return err
			}
			source += string(text)
		}
	}
	if verb == "run" && strings.HasPrefix(args[0], "./cmd/") {
		return checkCommand(root, strings.TrimPrefix(strings.Join(args, " "), "./cmd/"))
	}
	for i, arg := range args {
		name, isFlag := strings.CutPrefix(arg, "-")
		name, _, _ = strings.Cut(strings.TrimPrefix(name, "-"), "=")
		switch {
		case !isFlag:
		case !slices.Contains(goFlags, name):
			if !regexp.MustCompile(`flag\.\w+\((&[\w.]+, )?"` + regexp.QuoteMeta(name) + `"`).MatchString(source) {
				return fmt.Errorf("the package has no flag -%s", name)
			}
		case i+1 < len(args) && slices.Contains([]string{"run", "bench", "fuzz"}, name):
			if err := checkSelection(source, name, strings.Trim(args[i+1], `'"`)); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkSelection(source, flag, pattern string) error {
	pattern, _, _ = strings.Cut(pattern, "/")
	selects, err := regexp.Compile(pattern)
	if err != nil || pattern == "^$" || pattern == "NAME" { // nothing, or a placeholder
		return err
	}
	for _, found := range testName.FindAllStringSubmatch(source, -1) {
		if strings.HasPrefix(found[1], "Benchmark") == (flag == "bench") && selects.MatchString(found[1]) {
			return nil
		}
	}
	return fmt.Errorf("-%s %s selects nothing", flag, pattern)
}

// testHelp holds what the commands say of themselves to the same standard.
func testHelp(t *testing.T) {
	paths := [][]string{{"npusim"}, {"npurepl"}, {"npukernel"}}
	for _, path := range paths {
		script, err := exec.Command(path[0], "completion", "bash").Output()
		if err != nil || !strings.Contains(string(script), "__start_"+path[0]) {
			t.Errorf("%s gives no completion script: %v", path[0], err)
		}
	}
	for ; len(paths) > 0; paths = paths[1:] {
		_, examples, _ := strings.Cut(help(paths[0]), "Examples:\n")
		examples, _, _ = strings.Cut(examples, "\n\n")
		commands := page{blocks: []block{{code: examples}}}.commands()
		if len(commands) == 0 {
			t.Errorf("%s --help has no examples", paths[0])
		}
		for _, command := range commands {
			if err := checkCommand("", command); err != nil {
				t.Errorf("%s: %v", command, err)
			}
		}
		for _, name := range subcommands(paths[0]) {
			if name != "help" && name != "completion" {
				paths = append(paths, append(slices.Clone(paths[0]), name))
			}
		}
	}
	for typed, want := range map[string]string{
		"npusim prof": "profile", "npusim profile --board pccx-v002 --quant w": "w4a16", "npusim sweep --boards systolic,xc7z02": "systolic,xc7z020",
		"npurepl --ht": "--html", "npukernel i": "install", "npukernel install --pre": "--prefix",
	} {
		words := strings.Fields(typed)
		out, err := exec.Command(words[0], append([]string{"__complete"}, words[1:]...)...).Output()
		if err != nil || !slices.Contains(strings.Fields(string(out)), want) {
			t.Errorf("%s<Tab> offers %q, and not %s: %v", typed, out, want, err)
		}
	}
}
