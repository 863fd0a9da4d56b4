import collections,time,os
from differential.compare import pair
from differential.generate import generate
from differential.known import explain
def test_x():
    seen={}; cnt=collections.Counter(); t=time.time(); fl=0
    with pair() as p:
        s=int(os.environ.get("S",0))
        while time.time()-t<int(os.environ.get("T",20)):
            s+=1
            t0=time.time(); m=p.compare(generate(s))
            if time.time()-t0>.4: print("slow",s,round(time.time()-t0,1),[c[1:] for c in generate(s) if c[1] in ("knock","echo")][:2])
            if not m: continue
            m=p.confirm(m.calls)
            if not m: fl+=1; continue
            if not explain(m): m=p.shrink(m)
            if e:=explain(m): cnt[e]+=1; continue
            k=str((m.calls[-1][1],m.kernel,m.ours)); cnt[k]+=1
            if k not in seen or len(m.calls)<len(seen[k].calls): seen[k]=m
    print(s,"flaky",fl,[(k,v) for k,v in cnt.items() if k not in seen])
    for k,m in seen.items(): print("##",cnt[k], str(m).replace("plain ","").replace(" -> None","").replace("\n","; "))
