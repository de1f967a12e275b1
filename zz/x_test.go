package zz
import ("testing";"fmt";"os";"strings";"syscall";"time"
"npulab/npu";"npulab/npu/compiler";"npulab/npu/devices";"npulab/npu/models";"npulab/npu/quant";"npulab/sim";"npulab/sim/calibrate";"npulab/internal/synth";"npulab/npu/tile")
func must[T any](v T, err error) T { if err!=nil {panic(err)}; return v}
func cpu() time.Duration { var r syscall.Rusage; syscall.Getrusage(0,&r); return time.Duration(r.Utime.Nano()+r.Stime.Nano()) }
func load(w string) *npu.Graph { if strings.HasPrefix(w,"zoo:") {return must(models.Load(w))}; return must(calibrate.Workload(w)) }
func TestX(t *testing.T){
 for _,w:=range strings.Split(os.Getenv("W"),";"){ for _,dn:=range strings.Split(os.Getenv("D"),","){
  g:=load(w); dn,q,_:=strings.Cut(dn,":"); d:=must(devices.Get(dn))
  if q=="8" {g=must(quant.Quantize(g,quant.W8A8))}; if q=="4" {g=must(quant.Quantize(g,quant.W4A8))}
  t0:=cpu(); p,err:=compiler.Compile(g,d,compiler.AllowOverflow(),compiler.Without(strings.Fields(os.Getenv("OFF"))...)); if err!=nil {fmt.Println(w,dn,err);continue}
  t1:=cpu(); pr:=must(sim.Time(p))
  fmt.Printf("%s %s: %.1f us %d cyc, dram %d MB, compile %v time %v;",w,dn,pr.LatencyMS*1e3,pr.TotalCycles,pr.DRAMBytes>>20,(t1-t0).Round(time.Millisecond),(cpu()-t1).Round(time.Millisecond))
  for _,u:=range pr.Units{ if u.BusyCycles>0 {fmt.Printf(" %s %d%%",u.Name,100*u.BusyCycles/pr.TotalCycles)}}; fmt.Println()
  if os.Getenv("V")!="" {fmt.Println(p)}
  if e:=os.Getenv("E");e!="" { if e=="1" {e=p.Calls[0].Sources[0].Name}; fmt.Println(must(compiler.Explain(g,d,e)))}
 }}
}
func TestCover(t *testing.T){ n:=map[string]int{}
 t0:=cpu()
 for s:=range 200 { p,_:=synth.Program(t,s); for _,r:=range p.Routines { if strings.HasPrefix(r.Name,"attention"){n["att"]++}; if r.Split!=""{n["split"]++}; n["behind"]+=len(synth.Statements(r.Body,tile.Behind))
  for _,b:=range r.Buffers{ if b.Memory=="dram"{n["ws"]++}}}
  for _,x:=range p.Tensors{ if x.Memory!=""{n["onchip"]++}} }
 fmt.Println(n,cpu()-t0)}
func BenchmarkC(b *testing.B){ 
 var gs []*npu.Graph; var ds []*devices.Device
 r:=load("zoo:resnet50"); gs=append(gs,r,must(quant.Quantize(r,quant.W8A8))); ds=append(ds,must(devices.Get("ascend-a2")),must(devices.Get("xczu9eg")))
 b.ReportAllocs()
 for b.Loop(){ for i:=range gs {t0:=cpu(); must(sim.Time(must(compiler.Compile(gs[i],ds[i])))); fmt.Print((cpu()-t0).Round(time.Millisecond)," ")} }
}
