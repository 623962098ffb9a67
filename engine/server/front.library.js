
// The library: its videos, or a search's hits, as cards. One opens in the player of front.js.
const PAGE = 48, MOST_HITS = 24;
const cards = new Map(); // by id, while the videos are listed
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const address = (id, part, query = {}) => `v1/videos/${id}/${part}?${new URLSearchParams(query)}`;
let asking, polling, listed = PAGE; // the AbortController of what fills the cards, and the next refresh
let scrolled = 0;

const thumbnailOf = (id, { start = 0, end = 0 }) => address(id, "thumbnail", { time: (start + end) / 2, within: 0.4 * (end - start) });

// A browser has six connections to a server. Thumbnails, which take a while to decode, get only
// some, and only while they are in sight, so that a search or the player never waits behind them.
const MOST_LOADING = 3, inSight = new Set();
let loading = 0;
const sight = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) inSight[isIntersecting ? "add" : "delete"](target);
  loadThumbnails();
}, { rootMargin: "200px" });

function loadThumbnails() {
  for (const image of inSight) {
    if (loading === MOST_LOADING) return;
    inSight.delete(image);
    sight.unobserve(image);
    if (!image.isConnected) continue;
    loading++;
    for (const name of ["load", "error"]) image.addEventListener(name, () => (loading--, loadThumbnails()));
    image.src = image.dataset.source;
  }
}

function loadInSight(image, source) {
  image.dataset.source = source;
  sight.observe(image);
}

// Pictures and downloads cannot send the token, so a cookie stands for it there.
const allowMedia = (signal) => limits.needs_token && request("v1/cookie", { method: "POST", signal });

function showView(isLibrary) {
  if (!limits.library) return;
  if (!isLibrary && document.body.classList.contains("empty")) scrolled = scrollY;
  if (isLibrary) player.pause(), (wantsToPlay = false);
  else if (history.state !== "video") history.pushState("video", "");
  document.body.classList.toggle("empty", isLibrary);
  $("name").textContent = isLibrary ? "Library" : video.name;
  scrollTo(0, isLibrary ? scrolled : 0);
}

async function openCard({ id, name, duration, offline, warnings }, hit) {
  newest?.abort();
  const upload = (newest = new AbortController()), { signal } = upload;
  const next = { name, id, duration: duration || 1, still: duration === 0, events: [], offline, upload, inLibrary: true, loadThumbnail: loadInSight };
  next.settled = Promise.resolve();
  next.settle = () => {};
  if (!offline) {
    // Browsers stop at damage that the decoder passes over.
    if (next.still || !warnings.some((each) => each.includes("damaged"))) next.link = address(id, "file");
    next.excerptAt = (span) => address(id, "preview", span);
  }
  try {
    $("progress").hidden = true;
    await allowMedia(signal);
    document.body.classList.add("working");
    replaceVideo(next);
    Object.assign($("original"), { href: address(id, "file"), hidden: offline, textContent: next.still ? "Image" : "Video" });
    $("back").focus({ preventScroll: true });
    if (hit && !next.still) add(places, "span", "quiet", `“${hit.sentence}”`), addPlace(hit), playEvent(hit);
    tell("");
    for await (const [kind, data] of messages(await send("page/caption", { video: id }, signal), signal)) {
      if (kind === "result") next.events.sort(inTimeOrder);
      if (kind !== "event") receive(kind, data);
      else next.events.push({ start: 0, end: 0, ...data, thumbnail: !offline && !next.still && thumbnailOf(id, data) });
    }
  } catch (error) {
    report(error, () => openCard({ id, name, duration, offline, warnings }, hit));
  } finally {
    if (video === next) document.body.classList.remove("working");
  }
}

function newCard(name, thumbnail, instead, onOpen) {
  const card = Object.assign(document.createElement("li"), { className: "card" });
  const opener = Object.assign(add(card, "button", "opener"), { onclick: onOpen, disabled: !onOpen, title: name });
  const none = Object.assign(add(opener, "span", "no-picture quiet", instead), { hidden: !!thumbnail });
  if (thumbnail) {
    const image = Object.assign(add(opener, "img"), { alt: "" });
    loadInSight(image, thumbnail);
    image.onerror = () => (image.remove(), (none.hidden = false));
  }
  add(opener, "span", "name", name);
  card.about = add(card, "span", "quiet");
  card.actions = add(card, "span", "actions");
  return card;
}

function addDownload(card, text, href) {
  Object.assign(add(card.actions, "a", "", `↓ ${text}`), { href, download: "", ariaLabel: `Download the ${text.toLowerCase()}` });
}

function hitCard(hit) {
  const id = hit.video ?? hit.image, isStill = hit.image !== undefined;
  const thumbnail = !hit.offline && thumbnailOf(id, hit);
  const play = () => request(`v1/videos/${id}`).then((answer) => answer.json()).then((own) => openCard(own, hit), (error) => report(error, play));
  const card = newCard(hit.name, thumbnail, hit.offline ? "offline" : "no picture", play);
  if (quoteOf(hit)) add(card.firstChild, "span", "quote", quoteOf(hit)).title = quoteOf(hit);
  card.about.textContent = `${isStill ? "" : `${clock(hit.start)} – ${clock(hit.end)} · `}${evidenceOf(hit)}${hit.confidence.toFixed(2)}`;
  if (!hit.offline && !isStill) addDownload(card, "Clip", address(id, "clip", { start: hit.start, end: hit.end }));
  if (!hit.offline) addDownload(card, isStill ? "Image" : "Video", address(id, "file"));
  return card;
}

// A card stays the same element until its status changes, so that it keeps the focus.
function videoCard(own) {
  const { id, name, status, offline } = own, isReady = status === "ready", state = `${status} ${offline}`;
  let card = cards.get(id);
  if (card?.state !== state) {
    const instead = !isReady ? status : offline ? "offline" : "no picture";
    cards.set(id, (card = newCard(name, isReady && !offline && address(id, "thumbnail"), instead, isReady ? () => openCard(own) : null)));
    card.state = state;
    if (!offline) addDownload(card, own.duration === 0 ? "Image" : "Video", address(id, "file"));
    if (own.uploaded && limits.keep_megabytes) {
      Object.assign(add(card.actions, "button", "", "Delete"), { ariaLabel: `Delete ${name}`, onclick: () => remove(own) });
    }
  }
  const progress = status === "captioning" && `${Math.floor(100 * (own.progress ?? 0))}% captioned`;
  card.about.textContent = own.error ?? [progress, own.duration && clock(own.duration), own.uploaded && "uploaded"].filter(Boolean).join(" · ");
  card.about.classList.toggle("failed", !!own.error);
  return card;
}

// Runs what fills the cards, in place of whatever was about to.
async function ask(fill, again) {
  asking?.abort();
  clearTimeout(polling);
  const { signal } = (asking = new AbortController());
  try {
    await allowMedia(signal);
    await fill(signal);
  } catch (error) {
    if (signal.aborted) return;
    const isOwnFault = error.status === 400 || error.status === 422;
    $("found").textContent = isOwnFault ? error.message : "";
    if (!isOwnFault) report(error, again);
  }
}

function listVideos() {
  return ask(async (signal) => {
    const videos = [];
    let page;
    do {
      const query = new URLSearchParams({ offset: videos.length, limit: Math.min(listed - videos.length, 1000) });
      page = await (await request(`v1/videos?${query}`, { signal })).json();
      videos.push(...page.videos);
    } while (page.videos.length && videos.length < Math.min(listed, page.total));
    signal.throwIfAborted();
    const wanted = videos.map(videoCard);
    for (const each of [...$("cards").children]) if (!wanted.includes(each)) each.remove();
    wanted.forEach((each, at) => $("cards").children[at] === each || $("cards").insertBefore(each, $("cards").children[at]));
    const quota = page.keep_megabytes ? ` · uploads take ${page.used_megabytes.toFixed(1)} of ${page.keep_megabytes} MB` : "";
    $("found").textContent = (page.total ? counted(page.total, limits.takes) : "The library is empty") + quota;
    $("more").hidden = videos.length >= page.total;
    if (videos.some((each) => ["queued", "captioning"].includes(each.status))) polling = setTimeout(listVideos, 1000);
  }, listVideos);
}

function searchLibrary(fields, wanted) {
  $("found").textContent = "Searching…";
  $("cards").replaceChildren();
  $("more").hidden = true;
  return ask(async (signal) => {
    const answer = await send("v1/search", { ...fields, top_k: MOST_HITS, per_video: 2, format: "jsonl" }, signal);
    const { hits, warnings } = await hitsOf(answer);
    signal.throwIfAborted();
    $("cards").replaceChildren(...hits.map(hitCard));
    const count = `${hits.length === MOST_HITS ? "The best " : ""}${counted(hits.length, "hit")} for ${wanted}`;
    $("found").textContent = [hits.length ? count : `Nothing matches ${wanted}`, ...warnings].join(" · ");
  }, () => searchLibrary(fields, wanted));
}

function searchSentence() {
  const sentence = $("sentence").value.trim();
  return sentence ? searchLibrary({ sentence }, `“${sentence}”`) : listVideos();
}

// One that is refused does not stop the others, unless they would all be.
async function keep(files) {
  const refusals = [];
  $("sentence").value = "";
  for (const [at, file] of files.entries()) {
    tell(`Adding ${file.name}…`);
    try {
      await requireSendable(file);
      await post("v1/videos", file, {});
      if (!$("sentence").value) listVideos();
    } catch (error) {
      if ([0, 401, 503].includes(error.status)) return report(error, () => keep(files.slice(at)));
      refusals.push(error.message.includes(file.name) ? error.message : `${file.name}: ${error.message}`);
    }
  }
  tell(refusals.join(" · "), refusals.length > 0);
}

async function remove(own, isSure = confirm(`Delete ${own.name} from the library?`)) {
  if (!isSure) return;
  try {
    await request(`v1/videos/${own.id}`, { method: "DELETE" });
    tell(`Deleted ${own.name}.`);
  } catch (error) {
    if (error.status !== 404) return report(error, () => remove(own, true));
  }
  listVideos();
}

function showLibrary() {
  document.body.classList.add("library");
  $("library").hidden = $("back").hidden = false;
  $("adder").hidden = !limits.keep_megabytes;
  $("choose").textContent = "Only caption…";
  document.title = "Library · eventcap";
  history.replaceState(null, "");
  if (!newest) showView(true), $("sentence").focus();
  listVideos();
}

onEnter($("sentence"), searchSentence);
$("sentence").oninput = () => $("sentence").value || listVideos();
$("find").onclick = searchSentence;
$("more").onclick = () => ((listed += PAGE), listVideos());
$("back").onclick = () => history.back();
onChosen($("picture"), ([picture]) => searchLibrary({ picture }, picture.name));
onChosen($("add"), keep);
window.onpopstate = ({ state }) => showView(state !== "video" || !newest);
onReplace = () => showView(false);
readLimits(() => limits.library && showLibrary());
