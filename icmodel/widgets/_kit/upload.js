// A button that uploads files in pieces, since Jupyter drops a message of over 10 MiB.

const CHUNK_BYTES = 4_000_000;
const LONGEST_PASTE = CHUNK_BYTES / 4; // characters; a longer one goes as a file
const PASTE_PAUSE_MS = 500;

function render({ model, el }) {
  const picker = Object.assign(document.createElement("input"), {
    type: "file",
    multiple: model.get("multiple"),
    hidden: true,
    ariaLabel: model.get("label"),
  });
  const button = Object.assign(document.createElement("button"), {
    className: "jupyter-button widget-button",
    textContent: "Upload",
    onclick: () => picker.click(),
  });
  el.append(picker, button);

  async function upload(files) {
    const total = files.reduce((sum, file) => sum + file.size, 0);
    el.classList.add("ic-sending");
    try {
      if (total > model.get("limit")) return model.send({ type: "too_large", size: total });
      model.send({ type: "start", names: files.map((file) => file.name) });
      for (const [position, file] of files.entries()) {
        for (let start = 0; start < file.size; start += CHUNK_BYTES) {
          const chunk = await file.slice(start, start + CHUNK_BYTES).arrayBuffer();
          model.send({ type: "chunk", position }, undefined, [chunk]);
        }
      }
      model.send({ type: "end" });
    } finally {
      el.classList.remove("ic-sending");
    }
  }

  picker.onchange = () => {
    const chosen = [...picker.files];
    picker.value = ""; // or choosing the same file again would do nothing
    if (chosen.length) upload(chosen);
  };

  // The box beside the button sends what is pasted without waiting to be left.
  let pause;
  function onInput({ target: box }) {
    if (box.tagName !== "TEXTAREA" || !box.closest(".ic-file-row")?.contains(el)) return;
    if (box.value.length > LONGEST_PASTE) {
      upload([new File([box.value], "Pasted file")]);
      box.select();
      box.setRangeText("");
    }
    clearTimeout(pause);
    pause = setTimeout(
      () => box.dispatchEvent(new Event("change", { bubbles: true })),
      PASTE_PAUSE_MS,
    );
  }
  document.addEventListener("input", onInput);
  return () => document.removeEventListener("input", onInput);
}

export default { render };
