"use strict";
// Draws events' boxes over the image or the playing video. page.js comes after this, and calls it.
const MOST_SHOWN = 6; // at once, beside the chosen event: more would hide the picture

// A moving box glides from each frame's place to the next.
function placeAt(boxes, seconds) {
  const next = boxes.findIndex((each) => each.time > seconds);
  if (next <= 0) return boxes.at(next).box;
  const [from, to] = [boxes[next - 1], boxes[next]];
  const share = (seconds - from.time) / (to.time - from.time);
  return from.box.map((side, at) => side + share * (to.box[at] - side));
}

function addMarks(event, number) {
  const colour = (offset) => `hsl(${(200 + 137.5 * (number + offset)) % 360} 85% 66%)`;
  event.row.style.setProperty("--mark", colour(0));
  event.row.classList.add("marked");
  const tracks = video.still ? event.boxes.map((each) => [each]) : [event.boxes];
  return tracks.map((boxes, at) => {
    const element = add($("boxes"), "div", "mark");
    element.style.setProperty("--mark", colour(at));
    const label = add(element, "button", "", boxes[0].phrase ?? event.sentence);
    label.onclick = () => choose((picked = event));
    return { element, label, boxes };
  });
}

// The picture's own rectangle, without the bars that its element has round it.
function fitToPicture() {
  const shown = video.still ? still : player;
  const [width, height] = video.still ? [shown.naturalWidth, shown.naturalHeight] : [shown.videoWidth, shown.videoHeight];
  const scale = Math.min(shown.clientWidth / width, shown.clientHeight / height);
  $("boxes").hidden = !(scale > 0 && scale < Infinity);
  Object.assign($("boxes").style, {
    left: `${(shown.clientWidth - scale * width) / 2}px`,
    top: `${(shown.clientHeight - scale * height) / 2}px`,
    width: `${scale * width}px`,
    height: `${scale * height}px`,
  });
}

// Moves each label down until it covers no other, and left until it is inside the picture.
function spreadLabels(labels) {
  const picture = $("boxes").getBoundingClientRect(), placed = [];
  for (const label of labels) {
    label.style.translate = "";
    const own = label.getBoundingClientRect(), x = Math.max(Math.min(0, picture.right - own.right), picture.x - own.x);
    const covers = (other) =>
      own.x + x < other.right && other.x < own.right + x && own.y + y < other.bottom && other.y < own.bottom + y;
    let y = 0;
    while (placed.some(covers)) y += own.height + 1;
    label.style.translate = `${x}px ${y}px`;
    placed.push(label.getBoundingClientRect());
  }
}

function drawBoxes(seconds) {
  if (!video.events.some((event) => event.marks)) return;
  fitToPicture();
  const now = Math.min(seconds, video.duration - 0.01), labels = [];
  let count = 0;
  for (const event of video.events) {
    const due = !event.row.parentNode.hidden && (video.still || holds(event, now));
    const shown = due && (++count <= MOST_SHOWN || event === chosen);
    for (const { element, label, boxes } of event.marks) {
      element.hidden = !shown;
      if (!shown) continue;
      const [left, top, right, bottom] = placeAt(boxes, now).map((side) => 100 * side);
      element.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
      element.classList.toggle("chosen", event === chosen);
      labels.push(label);
    }
  }
  spreadLabels(labels);
}

// `timeupdate` comes only a few times a second.
function followPlayer() {
  if (isCuedUp()) drawBoxes(playerTime());
  if (!player.paused && video.events[0]?.marks) requestAnimationFrame(followPlayer);
}
