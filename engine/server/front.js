
// Follows page.js, and fills its one video from the server. front.library.js comes after this.
let limits = {}, retry; // what failed last, if another try may mend it
let newest, searching; // the AbortControllers of the last upload and the last search
const eye = Object.assign(document.createElement("video"), { muted: true }); // takes the thumbnails
const places = Object.assign(document.createElement("div"), { id: "places", role: "status" });
let eyeOffset, eyeSeek, onReplace;
const inTimeOrder = (a, b) => a.start - b.start || b.end - a.end;

function tell(text, failed = false) {
  $("status").textContent = text;
  $("status").classList.toggle("failed", failed);
  $("retry").hidden = true;
}

function report(error, again) {
  if (error.name === "AbortError") return;
  tell(error.message, true);
  retry = error.status === 0 || error.status === 401 || error.status >= 500 || error.partial ? again : undefined;
  $("retry").hidden = !retry || error.status === 401;
  $("drop").scrollIntoView({ block: "nearest" });
  if (error.status !== 401) return;
  $("token").hidden = false;
  $("token").select();
}

function redraw() {
  const scrolled = $("list").scrollTop;
  drawEvents();
  filter();
  choose(video.still ? (chosen ?? video.events[0]) : chosen);
  $("list").scrollTop = scrolled;
  if (video.still) return;
  setZoom(zoom);
  show(time);
}

// On a busy machine `seeked` can come before the new frame does, so this waits for both. A hidden
// tab reports no frames, and a slide show's may be old ones, so it waits for a second at most.
function seekEye(moment) {
  let waiting;
  const seeked = new Promise((done) => (eye.onseeked = done));
  const shown = new Promise((done) => {
    const look = () => (waiting = eye.requestVideoFrameCallback?.((_, frame) => (Math.abs(frame.mediaTime - moment) < 1 ? done() : look())));
    look();
    seeked.then(() => setTimeout(done, 1000));
  });
  eye.currentTime = moment;
  return Promise.all([seeked, shown]).then(() => eye.cancelVideoFrameCallback?.(waiting));
}

async function takeThumbnail() {
  const event = video.events.find((each) => !each.thumbnail);
  if (!event || eyeOffset === undefined || eyeSeek) return;
  const own = (eyeSeek = seekEye(eyeOffset + (event.start + event.end) / 2));
  await own;
  if (eyeSeek !== own) return; // it has another source
  const height = Math.ceil((192 * eye.videoHeight) / eye.videoWidth);
  const canvas = Object.assign(document.createElement("canvas"), { width: 192, height });
  canvas.getContext("2d").drawImage(eye, 0, 0, 192, height);
  event.thumbnail = canvas.toDataURL("image/jpeg");
  event.row.prepend(Object.assign(new Image(), { src: event.thumbnail, alt: "" }));
  event.block.style.backgroundImage = `url(${event.thumbnail})`;
  eyeSeek = undefined;
  takeThumbnail();
}

function lookAt(source) {
  [eyeOffset, eyeSeek, eye.onseeked] = [undefined, undefined, null];
  if (source) eye.src = source;
  else eye.removeAttribute("src");
  eye.load();
}

function arrive(event) {
  if (event.image && !video.still) {
    Object.assign(video, { still: true, link: video.url });
    open(0);
  }
  video.duration = Math.max(video.duration, event.end ?? 0);
  video.events.push({ start: 0, end: 0, ...event });
  video.events.sort(inTimeOrder);
  redraw();
  takeThumbnail();
}

function replaceVideo(next) {
  video.upload?.abort();
  clearSearch();
  for (const url of [video.url, video.embedded]) if (url) URL.revokeObjectURL(url);
  videos[0] = next;
  onReplace();
  document.body.classList.remove("empty");
  [$("filter").value, $("downloads").hidden, $("original").hidden] = ["", true, true];
  open(0);
  lookAt(next.file && next.link);
}

function receive(kind, data) {
  if (kind === "event") return arrive(data);
  if (kind === "preview") {
    lookAt((Object.assign(video, data), embedded()));
    if (player.hidden) loadVideo();
    else fallbacks.push(() => ((video.link = null), loadVideo()));
  }
  if (kind === "result") {
    Object.assign(video, data, { duration: data.duration || video.duration });
    for (const button of $("downloads").querySelectorAll("button")) button.hidden = !(button.value in data.downloads);
    $("downloads").hidden = false;
    document.body.classList.remove("working");
    redraw();
    video.settle();
  }
  if (kind === "progress" && !video.downloads && data.total && data.total !== video.duration) {
    video.duration = data.total;
    redraw();
  }
}

function showProgress({ done, total }, what) {
  tell(`${what}… ${clock(done)}${total ? ` of ${clock(total)}` : ""}`);
  if (total) $("progress").value = done / total;
}

// Before a long upload.
async function requireSendable(file, signal) {
  if (file.size > limits.max_megabytes * 1e6) throw failure(`${file.name} is over the limit of ${limits.max_megabytes} MB.`);
  if (limits.needs_token) await request("metrics", { signal });
}

// What is on show stays until the server has decoded some of the new file.
async function caption(file, needsPreview = false) {
  if (newest !== video.upload) newest?.abort();
  const upload = (newest = new AbortController()), url = URL.createObjectURL(file);
  const next = { name: file.name, duration: 1, still: false, events: [], file, url, upload };
  next.settled = new Promise((settle) => (next.settle = settle));
  [retry, $("progress").hidden] = [undefined, false];
  $("progress").removeAttribute("value");
  tell(`Sending ${file.name}…`);
  try {
    await requireSendable(file, upload.signal);
    if (!needsPreview && (await probe(url))?.start < 0.2) next.link = url;
    const answer = await post("page/caption", file, { preview: !next.link }, upload.signal);
    for await (const [kind, data] of messages(answer, upload.signal)) {
      if (kind === "progress" && upload === newest) showProgress(data, next.downloads ? "Making a preview" : "Watching");
      if (video !== next && kind === "progress" && !data.done) continue;
      if (video !== next) document.body.classList.add("working"), replaceVideo(next);
      receive(kind, data);
    }
    if (upload === newest) tell("");
  } catch (error) {
    error.partial = video === next;
    if (error.partial && !next.downloads) {
      next.warnings = [`This list is incomplete: it stops at ${clock(Math.max(0, ...next.events.map((each) => each.end)))}.`];
      redraw();
    }
    report(error, () => caption(file, needsPreview));
  } finally {
    next.settle();
    next.finished = true;
    if (upload === newest) $("progress").hidden = true;
    if (video === next) document.body.classList.remove("working"), explainNoPicture();
    else URL.revokeObjectURL(url);
  }
}

function explainNoPicture() {
  if (!player.hidden || video.still || !video.file) return;
  if (!video.finished) notice("This browser cannot play the file. A preview follows the events.");
  else if (video.link && video.downloads && !video.media && newest === video.upload) caption(video.file, true); // it failed part way
  else notice(video.downloads && !video.id ? "Features have no picture." : "There is no preview.");
}

function clearSearch() {
  searching?.abort();
  places.replaceChildren();
  if (picked && !picked.row) (picked = undefined), show(time);
}

function addPlace(hit) {
  const button = add(places, "button", "button", `${clock(hit.start)} – ${clock(hit.end)} `);
  add(button, "span", "quiet", `${evidenceOf(hit)}${hit.confidence.toFixed(2)}`);
  button.title = quoteOf(hit) ?? "";
  button.onclick = () => playEvent(hit);
}

async function find(sentence) {
  clearSearch();
  const { signal } = (searching = new AbortController());
  add(places, "span", "quiet", "Looking…");
  try {
    await video.settled;
    const { hits, warnings } = await locate(video, sentence, signal);
    signal.throwIfAborted();
    places.replaceChildren();
    add(places, "span", "quiet", hits.length ? "Found at" : "Not found in this video.");
    hits.forEach(addPlace);
    for (const each of warnings) if (!video.warnings?.includes(each)) add(places, "span", "quiet", each);
    if ($("progress").hidden && video.downloads) tell("");
    if (hits.length) seek(hits[0].start, hits[0]);
  } catch (error) {
    if (signal.aborted) return;
    places.replaceChildren();
    if (error.status === 400) add(places, "span", "quiet", error.message);
    else report(error, () => find(sentence));
  }
}

function download({ target: { value: format } }) {
  const href = URL.createObjectURL(new Blob([video.downloads[format]]));
  const name = `${video.name.replace(/\.\w+$/, "")}.${format}`;
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

async function checkToken() {
  try {
    await request("metrics");
    $("token").hidden = true;
    tell("The token is right.");
    tryAgain();
  } catch (error) {
    report(error, retry ?? checkToken);
  }
}

function tryAgain() {
  const again = retry;
  retry = undefined;
  again?.();
}

async function readLimits(then) {
  try {
    limits = await (await request("health")).json();
    $("token").hidden = !limits.needs_token;
    const takesImages = limits.takes === "image";
    for (const each of takesImages ? [$("invitation"), $("choose"), $("adder").firstChild] : []) {
      each.textContent = each.textContent.replace("a video", "an image").replace("videos", "images");
    }
    if (!newest) tell(`Up to ${limits.max_megabytes} MB${takesImages ? "" : `, and ${clock(limits.max_seconds)} long`}.`);
    if (takesImages && !newest) $("name").textContent = "Caption an image";
    then();
  } catch (error) {
    report(error, () => readLimits(then));
  }
}

// Not onkeydown, whose result of false would swallow the key.
const onEnter = (input, action) => input.addEventListener("keydown", (press) => press.key === "Enter" && !press.isComposing && action());

function onChosen(input, action) {
  input.onchange = () => {
    if (input.files.length) action([...input.files]);
    input.value = "";
  };
}

document.body.classList.add("empty");
onNoSource = explainNoPicture;
$("filter").after(places);
$("filter").placeholder = "Filter, or press Enter to search";
$("filter").addEventListener("input", clearSearch);
onEnter($("filter"), () => $("filter").value.trim() && !video.still && find($("filter").value.trim()));
onEnter($("token"), checkToken);
$("retry").onclick = tryAgain;
onChosen($("upload"), ([file]) => caption(file));
for (const button of $("downloads").querySelectorAll("button")) button.onclick = download;
whenLoaded(eye, (start) => {
  eyeOffset = start;
  takeThumbnail();
});
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondragover = (drag) => {
  drag.preventDefault();
  document.body.classList.add("dragging");
};
document.ondrop = (drop) => {
  drop.preventDefault();
  document.body.classList.remove("dragging");
  if (drop.dataTransfer.files[0]) caption(drop.dataTransfer.files[0]);
};
