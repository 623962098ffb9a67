
// The picture: which source the player has, its clock, and its subtitle. page.js comes after this.
const $ = (id) => document.getElementById(id);
const player = $("player"), still = Object.assign(new Image(), { id: "still", alt: "" });
const subtitles = Object.assign(player.addTextTrack("subtitles", "Events", "en"), { mode: "showing" });
// The only cue, so that no other sentence can be on the picture. Chromium may go on drawing a removed one.
const cue = new VTTCue(-2, -1, "");
subtitles.addCue(cue);
let fallbacks; // the sources that have not been tried
let offset; // the player's time at the video's 0:00, once a frame has loaded
let wantsToPlay, onNoSource;
const EXCERPT_SECONDS = 30;
let excerpt; // the stretch that the player has, of a video that a server converts a part at a time

const playerTime = () => Math.max(player.currentTime - offset, 0);
const isCuedUp = () => offset !== undefined && !player.classList.contains("winding");
const showsExcerpts = () => video.excerpts && video.preview && player.src === video.embedded;

function notice(text) {
  $("notice").hidden = !text;
  $("notice-text").textContent = text;
}

function showCue() {
  const gap = showsExcerpts() && { start: 0, end: video.duration, sentence: "The preview holds only the hits." };
  const isOnPicture = chosen?.boxes || chosen?.evidence === "written";
  const shown = offset !== undefined && !isOnPicture && (chosen ?? gap);
  cue.text = shown ? shown.sentence.replaceAll("&", "&amp;").replaceAll("<", "&lt;") : "";
  [cue.startTime, cue.endTime] = shown ? [offset + shown.start - 0.002, offset + shown.end] : [-2, -1];
}

// Chromium ends an MP4 whose timestamps start late too soon, and finds more of it at each seek.
// The picture is black while it winds on, since it would be of the wrong scene.
function cueUp() {
  if (excerpt && (time < excerpt.start - 0.001 || time > excerpt.end)) return loadExcerpt();
  if (offset === undefined) return;
  const beyond = offset > 0 && offset + Math.min(time, video.duration - 0.5) > player.duration;
  player.classList.toggle("winding", beyond);
  if (!beyond || player.currentTime < player.duration) player.currentTime = offset + time;
  if (wantsToPlay || !player.paused) start();
}

function start() {
  wantsToPlay = !player.hidden && !isCuedUp();
  if (isCuedUp()) player.play().catch(() => {}); // it fails if the source does, and the next one then starts
  else player.pause();
}

function followTime() {
  if (!isCuedUp()) return;
  const before = chosen;
  show(playerTime());
  if (before && !chosen && showsExcerpts()) player.pause();
}

function load(source, text = "") {
  offset = excerpt = undefined;
  subtitles.mode = "hidden"; // so that the cue is laid out anew on the next picture
  player.classList.remove("winding");
  if (source) player.src = source;
  else player.removeAttribute("src");
  player.load();
  player.hidden = !source;
  document.body.classList.toggle("no-video", !source);
  notice(text);
}

function embedded() {
  if (video.embedded) return video.embedded;
  const text = atob(video.media), bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return (video.embedded = URL.createObjectURL(new Blob([bytes], { type: video.type })));
}

function loadExcerpt() {
  const start = Math.max(Math.min(time, video.duration - 1), 0);
  const span = { start, end: Math.min(start + EXCERPT_SECONDS, video.duration) };
  wantsToPlay ||= !player.paused;
  load(video.excerptAt(span), `This browser cannot play the file, so this is a preview, ${EXCERPT_SECONDS} s at a time.`);
  excerpt = span;
}

function loadNextSource() {
  wantsToPlay ||= !player.paused;
  if (fallbacks.length) return fallbacks.shift()();
  wantsToPlay = false;
  if (video.link || video.media || video.excerptAt) load(null, "The video is missing, or this browser cannot play it.");
  else load(null, video.offline ? "The video is offline." : "This page holds no video.");
  onNoSource?.();
}

function loadVideo() {
  const about = video.preview ? `This is a small preview${video.excerpts ? " of the hits," : ""} without sound.` : "";
  fallbacks = [video.opened, video.link].filter(Boolean).map((source) => () => load(source));
  if (video.media) fallbacks.push(() => load(embedded(), about));
  if (video.excerptAt) fallbacks.push(loadExcerpt);
  loadNextSource();
}

function showStill(source, text = "This page holds no image.") {
  load(null, source ? "" : text);
  player.after(still);
  still.hidden = !source;
  if (source) still.src = source;
  document.body.classList.toggle("no-video", !source);
}

function openMedia() {
  player.pause();
  [wantsToPlay, still.hidden] = [false, true];
  if (video.still) showStill(video.media ? `data:${video.type};base64,${video.media}` : video.link);
  else loadVideo();
}

// Calls back whenever the element has a new source, with its time at the video's 0:00, or with
// nothing if it shows no picture. Some browsers keep a file's timestamps, and others count from 0.
function whenLoaded(element, then) {
  element.onerror = () => then();
  element.onloadedmetadata = () => {
    element.onseeked = null;
    if (!element.videoWidth) return then(); // only its sound can be played, as of HEVC
    element.onseeked = () => {
      element.onseeked = null;
      then(element.currentTime > 0.002 ? element.currentTime : 0);
    };
    element.currentTime = 0.001; // which goes to the first frame, however late that is
  };
}

// Its start and duration if this browser shows its picture, and otherwise nothing.
async function probe(source) {
  const trial = Object.assign(document.createElement("video"), { src: source });
  const start = await new Promise((done) => whenLoaded(trial, done)), { duration } = trial;
  trial.removeAttribute("src");
  trial.load();
  return start === undefined ? undefined : { start, duration };
}

async function openFile(file) {
  const owner = video, source = URL.createObjectURL(file), found = await probe(source);
  const differs = found?.start === 0 && isFinite(found.duration) && Math.abs(found.duration - owner.duration) > 2 + owner.duration / 50;
  if (owner === video && found && !(differs && !player.hidden)) {
    video.opened = source;
    return loadVideo();
  }
  URL.revokeObjectURL(source);
  if (owner !== video) return;
  const why = found ? `${file.name} lasts ${clock(found.duration)}, so it is another video.` : `This browser cannot play ${file.name}.`;
  notice(player.hidden ? why : `${why} The preview stays.`);
}

whenLoaded(player, (start) => {
  if (start === undefined) return loadNextSource();
  offset = start - (excerpt?.start ?? 0);
  showCue();
  subtitles.mode = "showing";
  cueUp();
});
for (const name of ["seeked", "durationchange"]) player.addEventListener(name, () => isCuedUp() || player.seeking || cueUp());
player.onended = () => {
  if (!(excerpt?.end < video.duration)) return;
  [time, wantsToPlay] = [excerpt.end, true];
  loadExcerpt();
};
player.ontimeupdate = cue.onexit = followTime;
still.onerror = () => showStill(null, "The image is missing, or this browser cannot show it.");
$("file").onchange = ({ target }) => {
  if (target.files[0]) openFile(target.files[0]);
  target.value = "";
};
