
// What is said, line by line. It follows the player, and page.js comes after this.
let spoken; // the line that is being said

// As a search compares text: without case or accents.
const folded = (text) => text.normalize("NFKD").replace(/\p{Diacritic}/gu, "").toLowerCase();

// How a hit was found, or nothing if its video has no text.
const evidenceOf = (event) => (event.evidence ? `${event.evidence} · ` : "");
const quoteOf = (hit) => ({ said: hit.speech, written: hit.screen_text })[hit.evidence];

function drawTranscript() {
  spoken = undefined;
  $("transcript").replaceChildren();
  $("speech").hidden = !video.transcript?.length;
  video.lines = (video.transcript ?? []).map(([start, end, text]) => {
    const row = add(add($("transcript"), "li"), "button");
    add(row, "span", "quiet", clock(start));
    add(row, "span", "", text).dir = "auto";
    row.onclick = () => playFrom(start);
    return { start, end, row, folded: folded(text) };
  });
}

function followTranscript() {
  const due = video.lines.findLast((line) => line.start - 0.001 <= time);
  const line = due && time < due.end + 2 ? due : undefined; // it stays through a breath
  if (line === spoken) return;
  spoken?.row.removeAttribute("aria-current");
  (spoken = line)?.row.setAttribute("aria-current", true);
  const list = $("transcript"), isBeingRead = list.matches(":hover") && matchMedia("(hover: hover)").matches;
  if (line?.row.offsetParent && !isBeingRead) list.scrollTop = line.row.offsetTop - list.clientHeight / 3;
}

function filterTranscript(holdsWords) {
  for (const line of video.lines) line.row.parentNode.hidden = !holdsWords(line.folded);
}
