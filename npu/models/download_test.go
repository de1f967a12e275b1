package models_test

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"npulab/internal/progress"
	"npulab/npu"
	"npulab/npu/models"
	"npulab/npu/ref"
	"npulab/test/lmtest"
	"npulab/test/onnxtest"
	"npulab/test/testenv"
)

const (
	mockCommit = "0123456789abcdef0123456789abcdef01234567"
	mockToken  = "not-a-real-token"
	gpt2Config = `{"model_type": "gpt2", "n_layer": 1, "n_embd": 8, "n_head": 2, "n_positions": 16, "vocab_size": 10}`
)

// mockHub serves the repository me/net as the Hub does: JSON files itself, and
// all others by a redirect to a store on another port.
type mockHub struct {
	files map[string]string
	home  string // holds the cache, and nothing else

	mu       sync.Mutex
	requests []string // each "server method path range authorization"
	// intercept may answer a request in the servers' place.
	intercept func(w http.ResponseWriter, r *http.Request) bool
}

func newMockHub(t *testing.T, files map[string]string) *mockHub {
	h := &mockHub{files: files, home: t.TempDir()}
	start := func(name string, handle http.HandlerFunc) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			h.mu.Lock()
			h.requests = append(h.requests, fmt.Sprintln(name, r.Method, r.URL.Path, r.Header.Get("Range"), r.Header.Get("Authorization")))
			intercept := h.intercept
			h.mu.Unlock()
			if intercept == nil || !intercept(w, r) {
				handle(w, r)
			}
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	store := start("store", func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(files[strings.TrimPrefix(r.URL.Path, "/store/")]))
	})
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "HF_") || strings.HasPrefix(name, "HUGGING") || name == "TRANSFORMERS_OFFLINE" {
			t.Setenv(name, "")
			os.Unsetenv(name)
		}
	}
	t.Setenv("HF_HOME", h.home)
	t.Setenv("HF_ENDPOINT", start("hub", func(w http.ResponseWriter, r *http.Request) { h.serve(w, r, store) }))
	return h
}

func (h *mockHub) serve(w http.ResponseWriter, r *http.Request, store string) {
	if strings.HasPrefix(r.URL.Path, "/api/models/me/net/revision/") {
		var siblings []map[string]string
		for name := range h.files {
			siblings = append(siblings, map[string]string{"rfilename": name})
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"sha": mockCommit, "siblings": siblings})
		return
	}
	_, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/me/net/resolve/"), "/")
	content, ok := h.files[name]
	w.Header().Set("X-Repo-Commit", mockCommit)
	switch {
	case !ok:
		http.NotFound(w, r)
	case strings.HasSuffix(name, ".json"):
		w.Header().Set("ETag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))))
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
	default:
		w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(content))))
		w.Header().Set("X-Linked-Size", fmt.Sprint(len(content)))
		http.Redirect(w, r, store+"/store/"+name, http.StatusFound)
	}
}

// answer has handle answer the requests whose method and path start so.
func (h *mockHub) answer(start string, handle http.HandlerFunc) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if handle == nil || !strings.HasPrefix(r.Method+" "+r.URL.Path, start) {
			return false
		}
		handle(w, r)
		return true
	}
}

// count returns how many requests had all the words.
func (h *mockHub) count(words ...string) (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, request := range h.requests {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(request, word) }) {
			n++
		}
	}
	return n
}

func (h *mockHub) folder() string { return filepath.Join(h.home, "hub", "models--me--net") }

func filesUnder(folder string) (names []string) {
	_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return nil
	})
	return names
}

func oneModel() map[string]string {
	return map[string]string{"onnx/model.onnx": string(onnxtest.MLP().Bytes())}
}

// withExternalData returns the MLP, whose weights take turns among the locations, and the files at those.
func withExternalData(locations ...string) (model string, files map[string]string) {
	m, files := onnxtest.MLP(), map[string]string{}
	for i, w := range m.Weights {
		location := locations[i%len(locations)]
		m.Weights[i].External = map[string]string{"location": location, "offset": fmt.Sprint(len(files[location]))}
		files[location] += string(w.Tensor.Bytes())
	}
	return string(m.Bytes()), files
}

func TestAnONNXFileBringsTheDataThatItNames(t *testing.T) {
	model, data := withExternalData("weights.pb", `./parts\fc1.bias`)
	files := map[string]string{
		"fp32/net.onnx": model, "fp32/weights.pb": data["weights.pb"], "fp32/parts/fc1.bias": data[`./parts\fc1.bias`],
		"fp32/net.onnx_data": "stale", "weights.pb": "another model's", "bare/net.onnx": model,
	}
	h, feed := newMockHub(t, files), npu.Feed{"x": ref.Randn(1, 1, 16)}
	want := must(ref.Run(must(models.Load(onnxtest.MLP().Write(t))), feed))["y"]
	for _, offline := range []string{"0", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		if c := ref.Compare(must(ref.Run(must(models.Load("hf:me/net/fp32/net.onnx")), feed))["y"], want); !c.Identical || h.count("store GET") != 3 {
			t.Errorf("%v, by\n%s", c, h.requests)
		}
	}
	t.Setenv("HF_HUB_OFFLINE", "0")
	if g := must(models.Load("hf:me/net/bare")); g.MissingWeights() != "weights.pb" {
		t.Errorf("with no data in the repository, got\n%v", g)
	}
}

func TestLargeFilesAreJudgedByTheirKind(t *testing.T) {
	padding := string(make([]byte, 2<<20))
	h := newMockHub(t, map[string]string{"a.pt": zipStart("a/data/0", padding), "a.tflite": "\x1c\x00\x00\x00TFL3" + padding})
	for name, want := range map[string]string{"hf:me/net": "torch.onnx.export(", "hf:me/net/a.pt": `torch.jit.load("a.pt"`} {
		_, err := models.Load(name)
		wantError(t, err, name, want)
	}
	if h.count("store GET") != h.count("store GET", "bytes=0-511") {
		t.Errorf("PyTorch's file was fetched:\n%s", h.requests)
	}
	if _, err := models.Load("hf:me/net/a.tflite"); !slices.Contains(filesUnder(h.folder()), "snapshots/"+mockCommit+"/a.tflite") {
		t.Errorf("a TFLite file was not fetched: %v", err)
	}
}

func TestDownloadsOnlyWhatIsNeeded(t *testing.T) {
	const index = `{"weight_map": {"a": "1.safetensors", "b": "2.safetensors", "c": "1.safetensors"}}`
	for _, c := range []struct{ suffix, config, has, want, fault string }{
		{"", gpt2Config, "model.safetensors tokenizer.json pytorch_model.bin model.onnx", "config.json model.safetensors tokenizer.json", ""},
		{"@v1", gpt2Config, "model.safetensors.index.json 1.safetensors 2.safetensors all.safetensors", "1.safetensors 2.safetensors config.json model.safetensors.index.json", ""},
		{"", gpt2Config, "model.safetensors chat_template.jinja chat_template.json", "chat_template.jinja chat_template.json config.json model.safetensors", ""},
		{"/config.json", gpt2Config, "model.safetensors", "config.json", ""},
		{"", `{"model_type": "bert"}`, "model.safetensors onnx/model.onnx onnx/model.onnx_data onnx/q.onnx", "config.json onnx/model.onnx onnx/model.onnx_data", ""},
		{"", `{"model_type": "bert"}`, "model.safetensors", "config.json", "bert"},
		{"", "{}", "a.gguf README.md", "a.gguf", ""},
		{"", "{}", "a-00001-of-00002.gguf a-00002-of-00002.gguf", "a-00001-of-00002.gguf a-00002-of-00002.gguf", ""},
		{"/a-00002-of-00002.gguf", "{}", "a-00001-of-00002.gguf a-00002-of-00002.gguf b.gguf", "a-00001-of-00002.gguf a-00002-of-00002.gguf", ""},
		{"@refs/pr/2/b.gguf", "{}", "a.gguf b.gguf", "b.gguf", ""},
		{"@a%2Fb/int8", "{}", "model.onnx int8/x.onnx", "int8/x.onnx", ""},
		{"", "{}", "a.gguf b.gguf", "", "add /FILE to choose among a.gguf, b.gguf"},
		{"/modle.onnx", "{}", "model.onnx", "", `did you mean "model.onnx"?`},
		{"", "{}", "pytorch_model.bin ../out.onnx /out.onnx", "", "no ONNX file"},
		{"/../x", "{}", "", "", "not a path within"},
		{"@..%2F..%2Fx", "{}", "", "", "not a branch"},
		{"--x", "{}", "", "", "write hf:OWNER/NAME"},
		{"work", "{}", "", "", "answers 404; check the name"},
	} {
		t.Run(c.suffix+" "+c.has, func(t *testing.T) {
			files := map[string]string{"config.json": c.config}
			for name := range strings.FieldsSeq(c.has) {
				files[name] = index + strings.Repeat(" ", len(files))
			}
			if files["onnx/model.onnx"] != "" {
				files["onnx/model.onnx"], _ = withExternalData("model.onnx_data")
			}
			h, name := newMockHub(t, files), "hf:me/net"+c.suffix
			if _, err := models.Download(name); c.fault != "" {
				wantError(t, err, name, c.fault)
			} else if err != nil {
				t.Error(err)
			}
			if got := strings.Join(filesUnder(filepath.Join(h.folder(), "snapshots", mockCommit)), " "); got != c.want {
				t.Errorf("fetched %q, want %q", got, c.want)
			}
		})
	}
}

func TestCachedModelsLoadOffline(t *testing.T) {
	h := newMockHub(t, oneModel())
	t.Setenv("HF_HUB_OFFLINE", "Yes")
	_, err := models.Load("hf:me/net")
	wantError(t, err, "hf:me/net", "not in the cache")
	t.Setenv("HF_HUB_OFFLINE", "0")
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			if g, err := models.Load("hf:me/net"); err != nil || g.Name() != "net" {
				t.Errorf("got %v, %v", g, err)
			}
		})
	}
	group.Wait()
	if n := h.count("store GET"); n != 1 {
		t.Errorf("three loads at once fetched the file %d times", n)
	}
	h.answer("", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	must(models.Load("hf:me/net"))
	t.Setenv("HF_HUB_OFFLINE", "1")
	before := h.count()
	must(models.Load("hf:me/net@" + mockCommit + "/onnx/model.onnx"))
	if h.count() != before {
		t.Error("a request was made offline")
	}
}

func TestTheTokenGoesOnlyToTheHub(t *testing.T) {
	for _, where := range []string{"variable", "file"} {
		h := newMockHub(t, oneModel())
		if where == "variable" {
			t.Setenv("HF_TOKEN", mockToken)
		} else if err := os.WriteFile(filepath.Join(h.home, "token"), []byte(mockToken+"\r\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		must(models.Download("hf:me/net"))
		if h.count("hub ", "Bearer "+mockToken) != h.count("hub ") || h.count("store ") == 0 || h.count("store ", mockToken) > 0 {
			t.Errorf("with the token in a %s:\n%s", where, h.requests)
		}
	}
}

func TestDownloadsResume(t *testing.T) {
	content := strings.Repeat("0123456789", 300_000)
	h := newMockHub(t, map[string]string{"a.gguf": content})
	h.answer("GET /store", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, content[:1_500_000])
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	partial := filepath.Join(h.folder(), "blobs", fmt.Sprintf("%x.incomplete", sha256.Sum256([]byte(content))))
	ctx = progress.With(ctx, func(u progress.Update) {
		if info, err := os.Stat(partial); err == nil && info.Size() == 1_500_000 && u.Done == 2 && u.Total == 3 {
			interrupt()
		}
	})
	if _, err := models.Download("hf:me/net", models.WithContext(ctx)); !errors.Is(err, context.Canceled) || len(filesUnder(h.folder())) != 1 {
		t.Fatalf("error = %v, and there are %q", err, filesUnder(h.folder()))
	}
	h.answer("", nil)
	if got := must(os.ReadFile(must(models.Download("hf:me/net")))); string(got) != content || h.count("store GET", "bytes=1500000-") != 1 || h.count("store GET") != 2 {
		t.Errorf("got %d bytes by\n%s", len(got), h.requests)
	}
}

func TestDownloadsGetOverPassingFaults(t *testing.T) {
	const content = "the model's bytes"
	for name, once := range map[string]http.HandlerFunc{
		"cut":     func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, content[:5]) },
		"damaged": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.ToUpper(content)) },
		"busy":    func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"stalled": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		t.Run(name, func(t *testing.T) {
			h := newMockHub(t, map[string]string{"a.gguf": content})
			t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.5")
			t.Setenv("HF_HUB_DISABLE_SYMLINKS", "1")
			h.answer("GET /store", func(w http.ResponseWriter, r *http.Request) {
				h.answer("GET /store", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, content) }) // it knows no ranges
				once(w, r)
			})
			path := must(models.Download("hf:me/net"))
			if got := must(os.ReadFile(path)); string(got) != content || !must(os.Lstat(path)).Mode().IsRegular() {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestBadAnswersLeaveNothing(t *testing.T) {
	say := func(status int, body string, header ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			for pair := range slices.Chunk(header, 2) {
				w.Header().Set(pair[0], pair[1])
			}
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
	for _, c := range []struct {
		request string
		answer  http.HandlerFunc
		cause   string
	}{
		{"GET /api", say(200, onnxtest.HTMLPage), "does not answer as a model hub"},
		{"GET /api", say(200, `{"sha": "../../../out", "siblings": [{"rfilename": "a.gguf"}]}`), "does not answer as a model hub"},
		{"GET /api", say(404, "", "X-Error-Code", "RevisionNotFound"), "no such branch"},
		{"HEAD", say(401, "", "X-Error-Code", "GatedRepo"), "gated; accept its terms on its page, and set HF_TOKEN"},
		{"HEAD", say(200, "abc", "ETag", "../../../out"), "no size and checksum"},
		{"GET /store", say(200, "xyz"), "checksum"},
	} {
		h := newMockHub(t, map[string]string{"a.gguf": "abc"})
		h.answer(c.request, c.answer)
		_, err := models.Load("hf:me/net")
		wantError(t, err, "hf:me/net", c.cause)
		if left := slices.DeleteFunc(filesUnder(h.home), func(name string) bool { return strings.HasPrefix(name, "hub/.locks/") }); len(left) > 0 {
			t.Errorf("%s: %q are left", c.cause, left)
		}
	}
}

func TestTheHubIsGivenTheWaitThatItAsksFor(t *testing.T) {
	now := time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, header := range []http.Header{
		{"Retry-After": {"3600"}}, {"Ratelimit": {`"api";r=0;t=3600`}},
		{"Retry-After": {now.Add(time.Hour).Format(http.TimeFormat)}, "Date": {now.Format(http.TimeFormat)}},
	} {
		h := newMockHub(t, oneModel())
		h.answer("", func(w http.ResponseWriter, _ *http.Request) {
			maps.Copy(w.Header(), header)
			w.WriteHeader(http.StatusTooManyRequests)
		})
		_, err := models.Load("hf:me/net")
		if wantError(t, err, "hf:me/net", "429; try again in 1h0m0s"); h.count() != 1 {
			t.Errorf("with %v:\n%s", header, h.requests)
		}
	}
	// This listing is refused to whoever comes back too soon.
	h, start := newMockHub(t, oneModel()), sync.OnceValue(time.Now)
	h.answer("GET /api", func(w http.ResponseWriter, r *http.Request) {
		if time.Since(start()) >= time.Second && h.count() > 1 {
			h.serve(w, r, "")
			return
		}
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	if must(models.Load("hf:me/net")); h.count("GET /api") != 2 {
		t.Errorf("the requests are\n%s", h.requests)
	}
}

func TestRepositoriesWithSHA256Commits(t *testing.T) {
	h := newMockHub(t, nil)
	h.answer("", func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/api") {
			fmt.Fprintf(w, `{"sha": "%x", "siblings": [{"rfilename": "config.json"}]}`, sha256.Sum256(nil))
			return
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(fmt.Appendf(nil, "blob %d\x00%s", len(gpt2Config), gpt2Config))))
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(gpt2Config))
	})
	must(models.Load("hf:me/net/config.json"))
	t.Setenv("HF_HUB_OFFLINE", "1")
	must(models.Load("hf:me/net/config.json"))
}

// largeModel returns the files of a model whose weights are worth looking into before they are fetched.
func largeModel(t *testing.T) map[string]string {
	files, folder := map[string]string{}, lmtest.Llama(t)
	for _, name := range filesUnder(folder) {
		files[name] = string(must(os.ReadFile(filepath.Join(folder, name))))
	}
	weights := files["model.safetensors"]
	length := binary.LittleEndian.Uint64([]byte(weights))
	body := weights[8+length:]
	header := fmt.Sprintf(`{"model.rotary_emb.inv_freq": {"dtype": "U8", "shape": [4000000], "data_offsets": [%d, %d]}, %s%s`,
		len(body), len(body)+4e6, strings.Repeat(" ", 200_000), weights[9:8+length])
	files["model.safetensors"] = string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + body + string(make([]byte, 4e6))
	return files
}

func TestWeightsAreFetchedOnlyForAModelThatLoads(t *testing.T) {
	whole := largeModel(t)
	edit := func(name, old, now string) map[string]string {
		return map[string]string{name: strings.Replace(whole[name], old, now, 1)}
	}
	config := func(fields string) map[string]string { return edit("config.json", "}", ","+fields+"}") }
	const weights, none = "model.safetensors", ""
	rwkv := "GGUF\x03\x00\x00\x00" + string(must(binary.Append(nil, binary.LittleEndian, []uint64{0, 1, 20}))) +
		"general.architecture\x08\x00\x00\x00\x04\x00\x00\x00\x00\x00\x00\x00rwkv" + string(make([]byte, 4e6))
	for _, c := range []struct {
		changes     map[string]string
		file, cause string
		peeks       bool
	}{
		{config(`"quantization_config": {}`), "", "quantization_config", false},
		{map[string]string{"config.json": `{"model_type": "bert"}`, "model.onnx": "\x08"}, "", `"bert" is not supported`, false},
		{map[string]string{"generation_config.json": `{"eos_token_id": "a"}`}, "", "eos_token_id", false},
		{edit("tokenizer.json", "BPE", "Unigram"), "", "Unigram", false},
		{map[string]string{"tokenizer.json": none}, "", "no tokenizer.json", false},
		{map[string]string{weights: none, "a": whole[weights], weights + ".index.json": `{"weight_map": {"x": "a"}}`}, "", "is missing", false},
		{config(`"vocab_size": 99`), "", "settings make it [99x64]", true},
		{edit(weights, `"F32"`, `"I32"`), "", "save the model in floats", true},
		{map[string]string{"a.gguf": rwkv}, "/a.gguf", `"rwkv" is not supported`, true},
		{map[string]string{"a.bin": "PK" + rwkv}, "/a.bin", "not a language model", true},
		{map[string]string{"a.safetensors": rwkv}, "/a.safetensors", "only weights", false},
	} {
		files := maps.Clone(whole)
		maps.Copy(files, c.changes)
		maps.DeleteFunc(files, func(_, content string) bool { return content == none })
		h := newMockHub(t, files)
		_, err := models.LoadLanguageModel("hf:me/net"+c.file, models.ForText())
		wantError(t, err, "hf:me/net"+c.file, c.cause)
		if n := h.count("store GET"); n != h.count("store GET", "bytes=0-") || n > 0 != c.peeks {
			t.Errorf("%s:\n%s", c.cause, h.requests)
		}
	}
	delete(whole, "tokenizer.json") // timing needs none
	h := newMockHub(t, whole)
	must(models.LoadLanguageModel("hf:me/net"))
	before := h.count("store")
	if must(models.Load("hf:me/net")); h.count("store") != before {
		t.Errorf("cached weights were looked into:\n%s", h.requests)
	}
}

func TestShardsStayInTheRepository(t *testing.T) {
	newMockHub(t, map[string]string{"config.json": gpt2Config, "model.safetensors.index.json": `{"weight_map": {"a": "../../out"}}`})
	_, err := models.Load("hf:me/net")
	wantError(t, err, "hf:me/net", "not a path within the repository")
}

func TestTheCacheIsSharedWithHuggingFaceHub(t *testing.T) {
	python := testenv.Python(t, "huggingface_hub")
	run := func(script string) {
		t.Helper()
		if out, err := exec.Command(python, "-c", "from huggingface_hub import *\n"+script).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	files := oneModel()
	files["config.json"] = gpt2Config
	h := newMockHub(t, files)
	ours := must(models.Download("hf:me/net"))
	run(fmt.Sprintf(`
assert hf_hub_download("me/net", "onnx/model.onnx", local_files_only=True) == %q
hf_hub_download("me/net", "config.json")
cache = scan_cache_dir()
assert not cache.warnings and [r.nb_files for r in cache.repos] == [2], cache`, ours))
	t.Setenv("HF_HUB_OFFLINE", "1")
	if got := must(os.ReadFile(must(models.Download("hf:me/net/config.json")))); !bytes.Equal(got, []byte(gpt2Config)) || h.count("store GET") != 1 {
		t.Errorf("got %q by\n%s", got, h.requests)
	}
}

func TestDownloadsFromTheHub(t *testing.T) {
	testenv.Python(t, "huggingface_hub") // where the peers are, so is the network
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	if g, err := models.Load("hf:distilbert/distilgpt2/config.json"); err != nil || g.Name() != "distilgpt2" {
		t.Errorf("got %.100v, %v", g, err)
	}
}
