
// The page of a search: one list of every video's hits, under their sentences. It follows page.js.
const searched = JSON.parse($("queries").textContent);
const hits = videos.flatMap((each, index) => each.events.map((event) => ({ event, index })));
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function showHit(hit) {
  if (videos[hit.index] !== video) open(hit.index);
  if (video.still) choose(hit.event);
  else seek(hit.event.start, hit.event);
  $("path").textContent = video.path;
  document.body.classList.toggle("unexplained", !hit.event.curve);
}

function playHit(hit) {
  showHit(hit);
  playEvent(hit.event);
}

function addHit(list, hit) {
  const { event } = hit, owner = videos[hit.index];
  const row = Object.assign(add(add(list, "li"), "button"), { title: owner.path, onclick: () => playHit(hit) });
  if (event.thumbnail) Object.assign(add(row, "img"), { src: event.thumbnail, alt: "" });
  else add(row, "span", "no-picture quiet", owner.offline ? "offline" : "no picture");
  const about = add(row, "span", "about");
  add(about, "span", "name", owner.name);
  if (quoteOf(event)) add(about, "span", "quote", quoteOf(event)).title = quoteOf(event);
  const times = owner.still ? "" : `${clock(event.start)} – ${clock(event.end)} · `;
  add(about, "span", "quiet", `${times}${evidenceOf(event)}confidence ${event.confidence.toFixed(2)}`);
  hit.row = row;
}

function listHits() {
  const panel = Object.assign(add($("side"), "div"), { id: "hits" }), listed = [];
  for (const query of new Set([...searched, ...hits.map((hit) => hit.event.sentence)])) {
    const own = hits.filter((hit) => hit.event.sentence === query);
    own.sort((a, b) => b.event.confidence - a.event.confidence);
    add(panel, "h3", "", query);
    if (!own.length) add(panel, "p", "quiet", "Nothing matched.");
    const list = add(panel, "ol");
    for (const hit of own) addHit(list, hit);
    listed.push(...own);
  }
  return listed;
}

document.body.classList.add("hits");
$("side").ariaLabel = "Hits";
$("side").firstElementChild.hidden = $("videos").hidden = $("name").hidden = $("summary").hidden = true;
const header = document.querySelector("header");
add(header, "h1", "", searched.length === 1 ? `“${searched[0]}”` : counted(searched.length, "sentence"));
const among = counted(videos.length, videos[0]?.still ? "image" : "video");
add(header, "span", "quiet", hits.length ? `${counted(hits.length, "hit")} in ${among}` : "No hits");
Object.assign(add($("stage"), "p", "quiet"), { id: "path" });
const [best] = listHits();
onChoose = () => hits.forEach((hit) => hit.row.setAttribute("aria-current", hit.event === chosen));
if (best) showHit(best), onChoose();
else document.body.classList.add("empty");
