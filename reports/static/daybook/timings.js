// Daybook timings
((P,D,M,O,data,vitals,taps,queue) => {
const id=`uid=${crypto.getRandomValues(new Uint32Array(2)).join("")}&st=${M.round(P.timeOrigin)}`;
const page=encodeURIComponent(data.page || location.pathname);
let hidden=D.hidden,done,loaded,sum,first,last=-1e4;
const add=(name,ms) => ms >= 0 && queue.push(name.replace(/[^\w.-]|^\W/g,"_").slice(0,64) + ":" + M.round(ms));
const send=() => {
while (queue[0]) fetch(`${data.path}?${id}&pn=${page}&ets=${queue.splice(0,20)}`,{ keepalive: true,credentials: "omit" }).catch(() => {});
};
const watch=(type,f) => O.supportedEntryTypes.includes(type) &&
!new O(l => l.getEntries().map(f)).observe({ type,buffered: true,durationThreshold: 16 });
watch("navigation",e => {
if (!e.loadEventEnd || loaded) return;
loaded=1;
add("dns",e.domainLookupEnd - e.domainLookupStart);
add("connect",e.connectEnd - e.connectStart);
add("TTFB",e.responseStart);
add("domReady",e.domContentLoadedEventEnd);
add("load",e.loadEventEnd);
send();
});
watch("paint",e => !hidden && e.name[6] == "c" && add("FCP",e.startTime));
watch("largest-contentful-paint",e => hidden || (vitals.LCP=e.startTime));
if (watch("layout-shift",e => {
if (e.hadRecentInput) return;
if (e.startTime - last > 1e3 || e.startTime - first > 5e3) sum=0,first=e.startTime;
last=e.startTime;
vitals.CLS=M.max(vitals.CLS,(sum += e.value * 1e3));
})) vitals.CLS=0;
for (const type of ["event","first-input"]) watch(type,(e,i) => (i=e.interactionId) && (taps[i]=M.max(e.duration,taps[i] || 0)));
watch("mark",e => add(e.name,e.startTime));
watch("measure",e => add(e.name,e.duration));
setInterval(send,1e4);
D.addEventListener("visibilitychange",() => {
if (!D.hidden) return;
const slow=Object.values(taps).sort((a,b) => b - a);
vitals.INP=slow[(P.interactionCount || slow.length) / 50 | 0];
if (!done) for (const name in vitals) add(name,vitals[name]);
done=hidden=1;
send();
});
})(performance,document,Math,PerformanceObserver,document.currentScript.dataset,{},{},[]);
