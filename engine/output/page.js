
// Names and sentences reach the page only as textContent or escaped, so they are never markup.
const videos = [...document.querySelectorAll('script[type="application/json"]')].map(
  (script) => JSON.parse(script.textContent),
);
const TICK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];
// `picked` is the event that was clicked, which stays chosen over any that overlap it.
let video, chosen, picked, zoom, time, onChoose;

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function clock(seconds) {
  const whole = Math.floor(seconds), two = (value) => String(value % 60).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes)}`}:${two(whole)}`;
}

const percent = (seconds) => `${(100 * seconds) / video.duration}%`;
const holds = (event, at) => event.start - 0.001 <= at && at < event.end - 0.001;

function drawCurve(curve) {
  let path = "";
  if (curve) {
    const step = (curve.end - curve.start) / curve.values.length;
    const points = curve.values.map((value, at) => `${curve.start + (at + 0.5) * step},${1 - value}`);
    const [first, last] = [1 - curve.values[0], 1 - curve.values.at(-1)];
    path = `M${curve.start},1 V${first} L${points.join(" ")} ${curve.end},${last} V1`;
  }
  $("curve").firstChild.setAttribute("d", path);
}

function choose(event) {
  chosen = event;
  for (const each of video.events) {
    for (const button of [each.row, each.block]) button.setAttribute("aria-current", each === event);
  }
  onChoose?.();
  showCue();
  $("words").replaceChildren();
  const words = event?.words ?? [], most = Math.max(...words.map(([, weight]) => weight));
  for (const [word, weight] of words) {
    const chip = add($("words"), "span", "word", word);
    chip.style.setProperty("--share", weight / most);
    add(chip, "small", "", `${Math.round(100 * weight)}%`);
  }
  drawCurve(event?.curve);
  drawBoxes(time);
  if (event?.row?.offsetParent) {
    // Not scrollIntoView, which would pull a small screen away from the player.
    const list = $("list"), top = event.row.offsetTop, bottom = top + event.row.offsetHeight;
    list.scrollTop = Math.min(top, Math.max(list.scrollTop, bottom - list.clientHeight));
  }
}

function show(seconds) {
  time = seconds;
  $("playhead").style.left = percent(time);
  $("now").textContent = `${clock(time)} / ${clock(video.duration)}`;
  if (picked && !holds(picked, time)) picked = undefined;
  const due = picked ?? video.events.findLast((event) => holds(event, time));
  if (due !== chosen) choose(due);
  drawBoxes(time);
  followTranscript();
  const scroller = $("scroller"), x = $("playhead").offsetLeft - scroller.scrollLeft;
  if (x < -1 || x > scroller.clientWidth) scroller.scrollLeft += x - scroller.clientWidth / 4;
}

function seek(seconds, event) {
  picked = event;
  show(seconds);
  cueUp();
}

function playEvent(event) {
  if (video.still) choose(event);
  else seek(event.start, event), start();
  const { top, bottom } = $("stage").getBoundingClientRect(), middle = (top + bottom) / 2;
  if (middle < 0 || middle > innerHeight) $("stage").scrollIntoView({ block: "nearest" });
}

function playFrom(seconds) {
  seek(seconds);
  start();
}

function setZoom(wanted) {
  const most = Math.max(1, video.duration / 15);
  zoom = Math.min(Math.max(wanted, 1), most);
  $("zoom-out").disabled = zoom === 1;
  $("zoom-in").disabled = zoom === most;
  $("timeline").style.width = `${100 * zoom}%`;
  const width = $("timeline").clientWidth, least = (80 * video.duration) / Math.max(width, 80);
  const step = TICK_STEPS.find((each) => each >= least) ?? least;
  $("ticks").replaceChildren();
  for (let at = 0; at < video.duration - least / 2; at += step) {
    add($("ticks"), "span", "", clock(at)).style.left = percent(at);
  }
  $("scroller").scrollLeft = (width * time) / video.duration - $("scroller").clientWidth / 2;
}

function filter() {
  const wanted = folded($("filter").value).split(/\s+/);
  const holdsWords = (text) => wanted.every((word) => text.includes(word));
  const fits = (event) => holdsWords((event.folded ??= folded([event.sentence, event.speech, event.screen_text].join(" "))));
  filterTranscript(holdsWords);
  for (const event of video.events) {
    event.row.parentNode.hidden = !fits(event);
    event.block.classList.toggle("faded", !fits(event));
  }
  $("nothing").hidden = video.events.some(fits);
  $("nothing").textContent = video.events.length ? "No sentence has these words." : "No events.";
  drawBoxes(time);
  videos.forEach((each, at) => {
    $("videos").options[at].textContent = `${each.name} (${each.events.filter(fits).length})`;
  });
}

function addRow(event) {
  const row = add(add($("list"), "li"), "button");
  if (event.thumbnail) {
    const image = Object.assign(add(row, "img"), { alt: "" });
    image.onload = () => (event.block.style.backgroundImage = `url("${event.thumbnail}")`);
    if (video.loadThumbnail) video.loadThumbnail(image, event.thumbnail);
    else image.src = event.thumbnail;
  }
  const about = add(row, "span", "about");
  add(about, "span", "sentence", event.sentence);
  const written = event.screen_text?.split("\n").filter((line) => !event.sentence.includes(line)).join(" · ");
  if (written) add(about, "span", "quiet quote", written).title = event.screen_text;
  const times = video.still ? "" : `${clock(event.start)} – ${clock(event.end)} · `;
  const by = event.writer ? ` · by ${event.writer}${event.writer_error ? ", as the writer failed" : ""}` : "";
  add(about, "span", "quiet", `${times}confidence ${event.confidence.toFixed(2)}${by}`).title = event.writer_error ?? "";
  row.onclick = () => playEvent(event);
  return row;
}

function addBlock(event, lane) {
  const block = add($("blocks"), "button", "block");
  add(block, "span", "", event.sentence);
  block.title = event.sentence;
  block.style.setProperty("--lane", lane);
  Object.assign(block.style, { left: percent(event.start), width: percent(event.end - event.start) });
  block.onclick = (click) => {
    click.stopPropagation();
    playEvent(event);
  };
  return block;
}

function drawEvents() {
  const count = video.events.length;
  $("name").textContent = video.name;
  $("summary").textContent = `${count} ${video.still ? "caption" : "event"}${count === 1 ? "" : "s"}`;
  if (!video.still) $("summary").append(` · ${clock(video.duration)}`);
  $("warnings").textContent = (video.warnings ?? []).join("\n");
  document.body.classList.toggle("still", video.still);
  document.body.classList.toggle("boxed", video.events.some((event) => event.boxes));
  document.body.classList.toggle("titled", count > 0 && video.events.every((event) => event.evidence === "written"));
  $("boxes").replaceChildren();
  $("list").replaceChildren();
  $("blocks").replaceChildren();
  const laneEnds = [0]; // events that overlap go one above the other
  for (const [number, event] of video.events.entries()) {
    const free = laneEnds.findIndex((end) => end <= event.start), lane = free < 0 ? laneEnds.length : free;
    laneEnds[lane] = event.end;
    Object.assign(event, { row: addRow(event), block: addBlock(event, lane) });
    if (event.boxes) event.marks = addMarks(event, number);
  }
  drawTranscript();
  $("blocks").style.setProperty("--lanes", laneEnds.length);
  $("curve").setAttribute("viewBox", `0 -0.06 ${video.duration} 1.06`);
}

function open(index) {
  video = videos[index];
  [picked, time] = [undefined, 0];
  drawEvents();
  openMedia();
  filter();
  choose(video.still ? video.events[0] : undefined);
  if (video.still) return;
  setZoom((video.events.length * 100) / $("scroller").clientWidth); // about 100 pixels an event
  show(0);
}

$("timeline").onclick = (click) => {
  const box = $("timeline").getBoundingClientRect();
  seek(Math.max(0, ((click.clientX - box.left) / box.width) * video.duration));
};
$("filter").oninput = filter;
$("zoom-in").onclick = () => setZoom(zoom * 2);
$("zoom-out").onclick = () => setZoom(zoom / 2);
$("videos").onchange = ({ target }) => open(target.selectedIndex);
window.onresize = () => {
  if (!video) return;
  if (!video.still) setZoom(zoom);
  drawBoxes(time);
};
player.onplay = followPlayer;
player.onresize = still.onload = () => drawBoxes(time);
for (const each of videos) add($("videos"), "option", "", each.name);
$("videos").hidden = videos.length < 2;
if (videos.length) open(0);
