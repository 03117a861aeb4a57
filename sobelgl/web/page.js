// Draws the pictures that sobelgl sends, and sends it keys, the mouse and the size.
// The served page calls connect(), and a notebook calls render().

const MAX_SIDE = 8192; // as in screen.py
const NAMED_KEYS = {
  Escape: "Esc", ArrowLeft: "Left", ArrowRight: "Right", ArrowUp: "Up", ArrowDown: "Down",
  Home: "Home", End: "End", PageUp: "PageUp", PageDown: "PageDown",
};
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// Returns sobelgl's name for a key, or nothing for one that the browser should keep.
function keyName(event) {
  if ((event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph"))
    return event.keyCode === "S".charCodeAt(0) && !event.repeat && "Ctrl+S";
  if (event.key in NAMED_KEYS) return (event.shiftKey ? "Shift+" : "") + NAMED_KEYS[event.key];
  return event.key.length === 1 && event.key.replace(" ", "Space");
}

// Fills an element with the viewer, and returns the functions that update it.
function attach(element, send) {
  const canvas = element.appendChild(document.createElement("canvas"));
  const notice = element.appendChild(document.createElement("div"));
  canvas.style.cssText = "position: absolute; width: 100%; height: 100%; object-fit: contain; " +
    "background: #121316; outline: none; touch-action: none";
  notice.style.cssText = "position: absolute; top: 12px; left: 12px; padding: 8px 12px; " +
    "background: #222; color: #eee; font: 15px sans-serif; display: none";
  canvas.tabIndex = 0;
  canvas.dataset.lmSuppressShortcuts = true; // or JupyterLab takes the keys for itself
  const on = (type, handle) => canvas.addEventListener(type, handle, { passive: false });

  function measure() {
    const { width, height } = canvas.getBoundingClientRect();
    const ratio = Math.min(devicePixelRatio, MAX_SIDE / Math.max(width, height));
    const sides = [width, height].map((side) => Math.round(side * ratio));
    if (Math.min(...sides) > 0) send(["size", ...sides, clamp(ratio, 0.25, 8)]);
  }
  function watchRatio() {
    const query = matchMedia(`(resolution: ${devicePixelRatio}dppx)`);
    query.addEventListener("change", () => (measure(), watchRatio()), { once: true });
  }
  function point(event) {
    // Another tab may have set the size, and then the picture is scaled to fit this one.
    const box = canvas.getBoundingClientRect();
    const scale = Math.max(canvas.width / box.width, canvas.height / box.height);
    const x = (event.clientX - box.left - box.width / 2) * scale + canvas.width / 2;
    const y = (event.clientY - box.top - box.height / 2) * scale + canvas.height / 2;
    send(["pointer", ...[x, y].map((each) => clamp(each, -MAX_SIDE, 2 * MAX_SIDE))]);
  }

  new ResizeObserver(measure).observe(canvas);
  watchRatio();
  on("focus", measure);
  on("pointerenter", () => canvas.focus({ preventScroll: true }));
  on("pointermove", point);
  on("pointerleave", () => send(["leave"]));
  on("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    point(event);
    send(["button", true, event.button === 2]);
  });
  on("lostpointercapture", () => send(["button", false, false]));
  on("wheel", (event) => {
    event.preventDefault();
    send(["wheel", clamp(-event.deltaY / (event.deltaMode ? 3 : 100), -10, 10)]);
  });
  on("keydown", (event) => {
    const name = keyName(event);
    if (!name) return;
    event.preventDefault();
    event.stopPropagation();
    send(["key", name, event.keyCode]);
  });
  for (const type of ["contextmenu", "dragover", "drop"])
    on(type, (event) => (event.preventDefault(), event.stopPropagation()));

  let drawn = Promise.resolve(); // pictures are decoded at once, but drawn in order
  return {
    canvas,
    measure,
    draw(bytes) {
      const decoded = createImageBitmap(new Blob([bytes]), { colorSpaceConversion: "none" });
      const paint = (bitmap) => {
        if (canvas.width !== bitmap.width) canvas.width = bitmap.width;
        if (canvas.height !== bitmap.height) canvas.height = bitmap.height;
        canvas.getContext("2d", { alpha: false }).drawImage(bitmap, 0, 0);
        bitmap.close();
      };
      return (drawn = drawn.then(() => decoded).then(paint, console.error));
    },
    say(text) {
      notice.textContent = text;
      notice.style.display = text ? "block" : "none";
    },
  };
}

const ENDED = "sobelgl has ended.";

export function connect() {
  let socket;
  let ended = false;
  const send = (message) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));
  document.body.style.cssText = "position: fixed; inset: 0; margin: 0";
  const view = attach(document.body, send);

  function open() {
    socket = new WebSocket(`ws://${location.host}/${location.search}`);
    socket.binaryType = "arraybuffer";
    socket.onopen = view.measure;
    socket.onmessage = ({ data }) => {
      if (typeof data !== "string") return view.draw(data).then(() => send(["drawn"]));
      ({ title: document.title, ended } = JSON.parse(data));
      view.say(ended ? ENDED : "");
    };
    socket.onclose = () => {
      if (ended) return;
      view.say("The link to sobelgl is down. Trying again...");
      setTimeout(open, 1000);
    };
  }
  open();
  view.canvas.focus();
}

function render({ model, el }) {
  el.style.cssText = "position: relative; width: 100%; height: 540px";
  const view = attach(el, (message) => model.send(message));
  const updates = {
    picture: (bytes) => bytes.byteLength && view.draw(bytes),
    status: ({ ended }) => view.say(ended ? ENDED : ""),
  };
  for (const [name, update] of Object.entries(updates)) {
    model.on(`change:${name}`, () => update(model.get(name)));
    update(model.get(name));
  }
}

export default { render };
