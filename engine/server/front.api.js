
// Requests to the server. Each failure becomes an Error whose message is fit to show.
const UNREACHABLE = "The server cannot be reached.";
const failure = (message, status) => Object.assign(new Error(message), { status });

function unreachable(error) {
  throw error.name === "AbortError" ? error : failure(UNREACHABLE, 0);
}

async function request(path, options = {}) {
  const token = $("token").value.trim();
  const refused = failure(token ? "That token is wrong." : "Type the server's token, and press Enter.", 401);
  if (/[^!-~]/.test(token)) throw refused; // no header can hold it
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const answer = await fetch(path, { ...options, headers }).catch(unreachable);
  if (answer.status === 401) throw refused;
  if (answer.ok) return answer;
  const { error } = await answer.json().catch(() => ({}));
  throw failure(error ?? `The server answered with status ${answer.status}.`, answer.status);
}

function send(path, fields, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  return request(path, { method: "POST", body, signal });
}

async function post(path, file, fields, signal) {
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw failure(`${file.name} cannot be read: it is a folder, or has been moved or changed.`);
  });
  return send(path, { ...fields, file }, signal);
}

// The server-sent events up to "done", each as [kind, data].
async function* messages(answer, signal) {
  const reader = answer.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read().catch(unreachable)).done; ) {
    rest += part.value;
    if (!part.value.includes("\n")) continue; // a preview is one long line
    const whole = rest.split("\n\n");
    rest = whole.pop();
    for (const each of whole) {
      signal.throwIfAborted();
      const [kind, data] = each.split("\n").map((line) => line.slice(line.indexOf(" ") + 1));
      if (kind === "done") return;
      if (kind === "error") throw failure(JSON.parse(data).error);
      yield [kind, JSON.parse(data)];
    }
  }
  throw failure(UNREACHABLE, 0);
}

async function hitsOf(answer) {
  const lines = (await answer.text().catch(unreachable)).split("\n").filter(Boolean);
  return { hits: lines.map((line) => JSON.parse(line)), warnings: JSON.parse(`[${answer.headers.get("Eventcap-Warning") ?? ""}]`) };
}

// Sends the file again only if the server has forgotten it.
async function locate({ file, id, inLibrary }, sentence, signal) {
  const fields = { sentence, top_k: 3, format: "jsonl" }, withFile = () => post("page/locate", file, fields, signal);
  if (inLibrary) return hitsOf(await send("page/locate", { ...fields, video: id }, signal));
  const answer = id ? post("page/locate", new File([], file.name), { ...fields, upload_id: id }, signal) : withFile();
  return hitsOf(await answer.catch((error) => (error.status === 410 ? withFile() : Promise.reject(error))));
}
