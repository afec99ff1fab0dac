// What an explorer needs of the browser that no stock widget gives: keys that stay in their
// controls, downloads, copying, and saving that waits for the answer. See `browser.py`.

const REST_MS = 500; // after the last change, until what is kept is brought up to date
const SILENCE_MS = 20_000;
const HOLD_MS = 4000;
const RELOAD = "This page has lost its server. Reload it: your settings are in its address.";
const NO_REPLY = "No reply yet. The kernel is busy, or it stopped: then run this cell again.";

const pause = (ms) => new Promise((done) => setTimeout(done, ms));

// Requests to the kernel. A reply comes after all that the page sent before it has been handled.
function requester(model, onSilence) {
  const waiting = new Map();
  let silence;
  model.on("msg:custom", (message, buffers) => {
    waiting.get(message.ticket)?.({ ...message, buffers });
    waiting.delete(message.ticket);
    listen();
  });
  function listen() {
    clearTimeout(silence);
    if (waiting.size) silence = setTimeout(onSilence, SILENCE_MS);
  }
  return (message) =>
    new Promise((done) => {
      const ticket = Math.random().toString(36);
      waiting.set(ticket, done);
      listen();
      model.send({ ...message, ticket });
    });
}

// `settle()` ends once the answer follows every control. Until then the explorer is marked busy.
function settler(model, root, ask, kept) {
  let running = null;
  let isStale = false;
  async function run() {
    root.classList.add("ic-busy");
    while (isStale || root.querySelector(".ic-sending")) {
      isStale = false;
      await pause(0); // the control's own message goes first
      const before = model.get("revision");
      // A control holds its next value back until its last is handled, so ask again after a change.
      const { revision, packed } = await ask({ type: "ping" });
      kept.write(packed);
      isStale ||= revision !== before;
    }
    root.classList.remove("ic-busy");
    running = null;
  }
  return () => {
    isStale = true;
    running ??= run();
    return running;
  };
}

// Keys belong to the controls, and not to the notebook, but for shortcuts such as Shift-Enter.
function keepKeys(event) {
  const isShortcut = event.ctrlKey || event.metaKey || (event.shiftKey && event.key === "Enter");
  if (!isShortcut) event.stopPropagation();
}

function commitTyping(root) {
  root.querySelector(".ic-unsent")?.dispatchEvent(new Event("change", { bubbles: true }));
}

// A stock box writes its model's value over whatever is typed or selected in it.
function guardTyping(root) {
  const isBox = (node) => node.matches("input[type=text], textarea");
  root.addEventListener(
    "input",
    ({ target }) => isBox(target) && target.classList.add("ic-unsent"),
  );
  root.addEventListener("change", ({ target }) => target.classList.remove("ic-unsent"), true);
  const onEnter = ({ target, key }) =>
    key === "Enter" && target.matches("input") && commitTyping(root);
  root.addEventListener("keydown", onEnter, true);
  root.addEventListener("focusin", ({ target: box }) => {
    if (!isBox(box)) return;
    const { get, set } = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(box), "value");
    function setUnlessTyping(text) {
      if (box.classList.contains("ic-unsent") || text === box.value) return;
      const isAllSelected = box.selectionEnd - box.selectionStart === box.value.length;
      set.call(box, text);
      if (isAllSelected) box.select();
    }
    Object.defineProperty(box, "value", { configurable: true, get, set: setUnlessTyping });
  });
  root.addEventListener("focusout", ({ target: box }) => {
    if (!isBox(box)) return;
    if (box.classList.contains("ic-unsent")) commitTyping(root);
    delete box.value;
  });
}

// A stock slider has no name for screen readers, so it takes that of the box beside it.
function nameSlider({ target }) {
  const label = target.closest(".ic-slider")?.previousElementSibling.querySelector("label");
  if (label) target.ariaLabel = `${label.textContent} slider`;
}

function saveFile(name, content) {
  const href = URL.createObjectURL(new Blob([content]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function copy(button) {
  const code = button.nextElementSibling;
  getSelection().selectAllChildren(code);
  if (navigator.clipboard) navigator.clipboard.writeText(code.textContent);
  else document.execCommand("copy"); // a page that is served without HTTPS has no clipboard
  button.textContent = "Copied";
  setTimeout(() => button.replaceChildren("Copy"), 1500);
}

async function showTerm(root, term, ask) {
  await ask({ type: "glossary" });
  await pause(50);
  for (const entry of root.querySelectorAll(".ic-panel tbody tr")) {
    const isWanted = entry.lastElementChild.textContent === term.title;
    entry.classList.toggle("ic-wanted", isWanted);
    if (isWanted) entry.scrollIntoView({ block: "nearest" });
  }
}

function handleClicks(root, ask, settle) {
  let isReplay = false;
  async function onClick(event) {
    const term = event.target.closest(".ic-term");
    if (term) {
      event.preventDefault();
      return showTerm(root, term, ask);
    }
    const button = event.target.closest("button");
    if (!button || isReplay) return;
    if (event.detail > 1) return event.stopPropagation(); // the second half of a double click
    if (button.matches(".ic-copy")) return copy(button);
    if (!button.matches(".ic-acts-on-answer")) return settle();
    event.stopPropagation();
    await settle();
    isReplay = true;
    button.click();
    isReplay = false;
    const settled = settle();
    const { name, buffers } = await ask({ type: "collect" });
    if (name) saveFile(name, buffers[0]);
    await settled;
  }
  root.addEventListener("click", onClick, true);
}

// In the app, each explorer's settings stand in the address. In a notebook the page remembers them,
// so that they outlive a restart of the kernel before they are saved.
function keptOnPage({ key, is_app: isApp }) {
  globalThis.icmodelKept ??= new URLSearchParams(isApp ? location.hash.slice(1) : "");
  const kept = globalThis.icmodelKept;
  return {
    read: () => (key ? kept.get(key) : null),
    write(packed) {
      if (!key || packed === kept.get(key)) return;
      if (packed === null) kept.delete(key);
      else kept.set(key, packed);
      const settings = new URLSearchParams([...kept].filter(([, value]) => value));
      if (isApp) history.replaceState(null, "", `#${settings}`);
    },
  };
}

// After a reload JupyterLab no longer updates a cell's outputs, so the still is put there by hand.
async function repairStill(notebook, { id }, revision, ask) {
  for (const cell of notebook?.model.cells ?? []) {
    for (let index = 0; index < (cell.outputs?.length ?? 0); index += 1) {
      const saved = cell.outputs.get(index).metadata.icmodel;
      if (saved?.id !== id || saved.revision >= revision) continue;
      const { data, metadata } = await ask({ type: "still" });
      cell.outputs.set(index, { output_type: "display_data", data, metadata });
    }
  }
}

// JupyterLab goes back to the foot of the page for as long as outputs arrive, so scroll to the
// explorer, with as much of the text above it as fits, until the user takes over.
function holdInView(root, answered) {
  function bringIntoView() {
    root.closest(".jp-Notebook")?.querySelector(".jp-Cell")?.scrollIntoView({ block: "start" });
    root.querySelector(".ic-tabs")?.scrollIntoView({ block: "nearest" });
    root.querySelector(".ic-front")?.scrollIntoView({ block: "nearest" });
  }
  const hold = new AbortController();
  const timer = setInterval(bringIntoView, 200);
  const release = () => hold.abort();
  hold.signal.onabort = () => clearInterval(timer);
  answered.then(() => setTimeout(release, HOLD_MS));
  for (const type of ["wheel", "pointerdown", "keydown", "input"]) {
    document.addEventListener(type, release, { capture: true, signal: hold.signal });
  }
}

async function connect(model, el, root, signal) {
  const place = model.get("place");
  const manager = model.widget_manager;
  const notebook = place.is_app ? null : manager?.context; // only JupyterLab has one
  const kept = keptOnPage(place);
  const status = Object.assign(document.createElement("div"), { role: "status" });
  const hidesStill = document.createElement("style");
  status.className = "ic-status";
  hidesStill.textContent = `.icmodel-still-${place.id} { display: none }`;
  el.append(status, hidesStill);

  const ask = requester(model, () => status.replaceChildren(place.is_app ? RELOAD : NO_REPLY));
  const settle = settler(model, root, ask, kept);
  model.on("msg:custom", ({ progress }) =>
    status.replaceChildren(progress ? `Working: ${progress}...` : "Updating..."),
  );

  let restedAt = null;
  let timer;
  const isRested = () => restedAt === model.get("revision") && !root.matches(".ic-busy");
  async function rest() {
    clearTimeout(timer);
    const { revision, packed } = await ask({ type: "rest" });
    kept.write(packed);
    await repairStill(notebook, place, revision, ask);
    restedAt = revision;
  }
  function restSoon() {
    clearTimeout(timer);
    timer = setTimeout(rest, place.is_app ? REST_MS / 5 : REST_MS);
  }
  async function catchUp() {
    await settle();
    await rest();
  }

  async function onSaveKey(event) {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey) || !notebook) return;
    event.preventDefault();
    event.stopPropagation();
    commitTyping(root);
    await catchUp();
    notebook.save();
  }
  async function onSave(_, state) {
    if (state !== "started" || isRested()) return;
    await catchUp();
    notebook.save(); // again, since the first held the answer before
  }
  async function onLink(event) {
    const link = event.target.closest("a[href]:not([target], [download])");
    if (!link || isRested() || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    await Promise.race([catchUp(), pause(HOLD_MS)]);
    location.assign(link.href);
  }

  // A restart of the kernel leaves the widgets on the page with nothing behind them.
  async function checkKernel() {
    const own = await manager?.get_model(place.id).catch(() => null);
    const isDead = own?.comm_live === false;
    if (place.is_app) {
      const kernel = manager?.kernel;
      const isLost =
        kernel && (kernel.connectionStatus !== "connected" || kernel.status === "dead");
      root.classList.toggle("ic-lost", Boolean(isDead || isLost));
      if (isDead || isLost) status.replaceChildren(RELOAD);
    } else if (place.has_still) {
      hidesStill.disabled = isDead;
      root.classList.toggle("ic-retired", isDead);
    }
  }

  guardTyping(root);
  handleClicks(root, ask, settle);
  root.addEventListener("keydown", keepKeys);
  root.addEventListener("keydown", onSaveKey, true);
  root.addEventListener("change", settle);
  root.addEventListener("focusin", nameSlider);
  for (const type of ["pointerup", "keyup"]) {
    root.addEventListener(type, ({ target }) => target.closest(".ic-slider") && settle());
  }
  if (place.is_app) {
    document.addEventListener("click", onLink, { signal });
    addEventListener("hashchange", () => /^#s\d+=/.test(location.hash) && location.reload(), {
      signal,
    });
    addEventListener("pageshow", ({ persisted }) => persisted && location.reload(), { signal });
  }
  notebook?.saveState.connect(onSave);
  const watch = setInterval(checkKernel, 1000);
  signal.onabort = () => {
    clearInterval(watch);
    notebook?.saveState.disconnect(onSave);
  };

  const opened = ask({ type: "open", packed: kept.read() });
  if (place.is_first && !place.is_app) holdInView(root, opened);
  await settle();
  const { revision } = await opened;
  restedAt = revision;
  model.on("change:revision", restSoon);
  if (revision !== model.get("revision") || kept.read()) restSoon();
  if (place.is_first && place.is_app)
    document.getElementById(location.hash.slice(1))?.scrollIntoView();
}

function render({ model, el }) {
  const life = new AbortController();
  (async () => {
    while (!el.closest(".icmodel-explorer") && !life.signal.aborted) await pause(20);
    if (!life.signal.aborted) connect(model, el, el.closest(".icmodel-explorer"), life.signal);
  })();
  return () => life.abort();
}

export default { render };
