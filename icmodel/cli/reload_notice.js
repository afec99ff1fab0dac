// Says to reload a page of the app whose widgets did not appear, as happens on a busy machine.

const PATIENCE_MS = 15_000;

function hasFailed() {
  return (
    !document.querySelector(".icmodel-explorer .ic-status") ||
    document.querySelector(".jupyter-widgets-error-widget") ||
    /Error displaying widget|Loading widget/.test(document.body.innerText)
  );
}

addEventListener("DOMContentLoaded", () => {
  const notice = Object.assign(document.createElement("p"), {
    role: "alert",
    textContent: "The controls have not loaded. Reload the page: your settings are in its address.",
  });
  notice.style.cssText =
    "position:fixed;inset:0 0 auto;z-index:1000;margin:0;padding:12px;background:#d55e00;" +
    "color:white;font:600 15px sans-serif;text-align:center";
  const check = () => (hasFailed() ? document.body.append(notice) : notice.remove());
  setTimeout(() => setInterval(check, 1000), PATIENCE_MS);
});
