// Draws the pictures that sobelgl sends, and sends it keys, the mouse and the size.
// The served page calls connect(), and a notebook calls render().

const MAX_SIDE = 8192; // as in screen.py
const NAMED_KEYS = {
  Escape: "Esc", ArrowLeft: "Left", ArrowRight: "Right", ArrowUp: "Up", ArrowDown: "Down",
  Home: "Home", End: "End", PageUp: "PageUp", PageDown: "PageDown",
};
const US_PUNCTUATION = {
  BracketLeft: "[", BracketRight: "]", Comma: ",", Period: ".", Minus: "-", Equal: "=",
};
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// Returns the code of the character at a key's place on a US keyboard, or 0.
function usKey({ code }) {
  return (US_PUNCTUATION[code] ?? code.match(/^(?:Key|Digit)(.)$/)?.[1])?.charCodeAt(0) ?? 0;
}

// Returns the message for a key, or nothing for one that the browser should keep.
function keyMessage(event) {
  const { key } = event;
  // AltGr, and a Mac's Option key, type further characters, such as [ on a German keyboard.
  if (event.getModifierState("AltGraph") || (event.altKey && navigator.platform.startsWith("Mac")))
    return key.length === 1 && key !== " " && ["key", key, 0];
  if (event.altKey) return;
  if (event.ctrlKey || event.metaKey)
    return event.keyCode === "S".charCodeAt(0) && !event.repeat && ["key", "Ctrl+S", 0];
  if (key in NAMED_KEYS) return ["key", (event.shiftKey ? "Shift+" : "") + NAMED_KEYS[key], 0];
  return key.length === 1 && ["key", key.replace(" ", "Space"), usKey(event)];
}

// Fills an element with the viewer, and returns the functions that update it. The canvas has the
// keys and the wheel only while it has the focus and sobelgl `isListening`.
function attach(element, send, isListening) {
  const canvas = element.appendChild(document.createElement("canvas"));
  const notice = element.appendChild(document.createElement("div"));
  canvas.style.cssText = "position: absolute; width: 100%; height: 100%; object-fit: contain; " +
    "background: #121316; outline: none; touch-action: none";
  notice.style.cssText = "position: absolute; top: 12px; right: 12px; padding: 6px 12px; " +
    "background: #16171a; color: #eee; font: 14px sans-serif; pointer-events: none; display: none";
  canvas.tabIndex = 0;
  canvas.dataset.lmSuppressShortcuts = true; // or JupyterLab takes the keys for itself
  const on = (type, handle) => canvas.addEventListener(type, handle, { passive: false });
  const input = (message) => isListening() && send(message); // never queued, to act later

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
    input(["pointer", ...[x, y].map((each) => clamp(each, -MAX_SIDE, 2 * MAX_SIDE))]);
  }

  new ResizeObserver(measure).observe(canvas);
  watchRatio();
  on("focus", measure);
  on("pointermove", point);
  on("pointerleave", () => send(["leave"]));
  on("pointerdown", (event) => {
    canvas.focus({ preventScroll: true });
    canvas.setPointerCapture(event.pointerId);
    point(event);
    input(["button", true, event.button === 2]);
  });
  on("lostpointercapture", () => send(["button", false, false]));
  on("wheel", (event) => {
    if (!isListening() || canvas.getRootNode().activeElement !== canvas) return;
    event.preventDefault();
    const turn = event.deltaY || (event.shiftKey ? event.deltaX : 0); // Shift turns it sideways
    const notches = clamp(-turn / (event.deltaMode ? 3 : 100), -10, 10);
    input([event.shiftKey ? "Shift+wheel" : "wheel", notches]);
  });
  on("keydown", (event) => {
    const message = keyMessage(event);
    if (!message && event.key !== "Tab") return; // Tab would take the focus away
    event.preventDefault();
    event.stopPropagation();
    if (message) input(message);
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

const PING_MS = 1000; // and between attempts to connect
const MOST_PINGS = 3; // without an answer, after which the link counts as hung
const MOST_ATTEMPTS = 120;
const NEW_ADDRESS = "If sobelgl was started again, open the new address that it printed.";

export function connect() {
  let socket;
  let ended = false;
  let attempts = 0;
  let pings = 0;
  const isOpen = () => socket?.readyState === WebSocket.OPEN;
  const send = (message) => isOpen() && socket.send(JSON.stringify(message));
  document.body.style.cssText = "position: fixed; inset: 0; margin: 0";
  const view = attach(document.body, send, () => isOpen() && pings <= MOST_PINGS);

  function open() {
    // The page's own address, which a proxy may have given another scheme and path.
    const { origin, pathname, search } = location;
    socket = new WebSocket(origin.replace("http", "ws") + pathname + search);
    socket.binaryType = "arraybuffer";
    socket.onopen = view.measure;
    socket.onmessage = ({ data }) => {
      attempts = pings = 0;
      if (typeof data === "string") ({ title: document.title, ended } = JSON.parse(data));
      else view.draw(data).then(() => send(["drawn"]));
      view.say(ended ? "sobelgl has ended." : "");
    };
    socket.onclose = async () => {
      if (ended) return;
      view.say(`The link to sobelgl is down. Trying again... ${NEW_ADDRESS}`);
      // A WebSocket does not tell why it was refused, but a request for the page does.
      const answer = await fetch(location.href).catch(() => null);
      if (answer?.status === 403) view.say(`This address no longer works. ${NEW_ADDRESS}`);
      else if (++attempts < MOST_ATTEMPTS) setTimeout(open, PING_MS);
      else view.say(`The link to sobelgl is down. Reload this page to try again. ${NEW_ADDRESS}`);
    };
  }
  open();
  view.canvas.focus();
  setInterval(() => {
    if (ended || !isOpen()) return;
    if (++pings > MOST_PINGS) view.say("sobelgl is not answering. Waiting for the link...");
    else send(["ping"]);
  }, PING_MS);
}

const HINT_MS = 3000;

function render({ model, el }) {
  const box = el.appendChild(document.createElement("div")); // since ipywidgets resets el's style
  box.style.cssText = "position: relative; width: 100%; height: 540px";
  const view = attach(box, (message) => model.send(message), () => !model.get("busy"));
  const { canvas } = view;

  let fading;
  function explain() {
    clearTimeout(fading);
    const focused = canvas.getRootNode().activeElement === canvas;
    canvas.style.outline = focused ? "2px solid #ffbf40" : "none";
    canvas.style.outlineOffset = "-2px";
    if (!focused && !canvas.matches(":hover")) view.say("");
    else if (model.get("busy")) view.say("Keys and mouse work once the running cell has ended.");
    else if (!focused) view.say("Click to use the keys and the wheel.");
    else {
      view.say("Esc gives the keys back.");
      fading = setTimeout(view.say, HINT_MS, "");
    }
  }
  for (const type of ["focus", "blur", "pointerenter", "pointerleave"])
    canvas.addEventListener(type, explain);

  function giveKeysBack(event) {
    if (event.key !== "Escape") return;
    event.stopPropagation();
    canvas.blur();
    el.parentElement.closest("[tabindex]")?.focus({ preventScroll: true });
  }
  el.addEventListener("keydown", giveKeysBack, { capture: true });

  const draw = () => model.get("picture").byteLength && view.draw(model.get("picture"));
  model.on("change:picture", draw);
  // The kernel drops all input until it gets this size, which waits in line for the cell to end.
  model.on("change:busy", () => (model.get("busy") && view.measure(), explain()));
  model.on("comm_live_update", () => box.remove()); // the kernel has gone, and the still shows
  draw();
}

export default { render };
