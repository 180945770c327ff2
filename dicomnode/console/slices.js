// Page through slices with the wheel and the slider. Without this, the page's links and form do it.
"use strict";
const [controls, click] = [document.forms.controls, document.forms.pointing];
const [picture, caption] = ["picture", "caption"].map((id) => document.getElementById(id));
const slider = controls.elements.slice;
const captions = caption.dataset.all.split("|");
const WHEEL_PX_PER_SLICE = 40;
let loading = null;
let rolled = 0;

// One picture is asked for at a time, so that fast scrolling skips slices and queues none.
function show() {
  const wanted = { slice: slider.value, window: controls.elements.window.value };
  const shown = click.elements;
  if (loading || (wanted.slice === shown.slice.value && wanted.window === shown.window.value)) return;
  loading = wanted;
  picture.src = `${location.pathname}/slices/${wanted.slice}.png?window=${wanted.window}`;
}

// A click counts for the slice that is on the screen, and not for one that is on its way.
function arrived(event) {
  const isShown = event.type === "load";
  if (loading) {
    const address = new URL(location);
    for (const [name, value] of Object.entries(loading)) {
      click.elements[name].value = value;
      address.searchParams.set(name, value);
    }
    history.replaceState(null, "", address);
  }
  caption.textContent = captions[click.elements.slice.value - 1] + (isShown ? "" : " cannot be shown");
  picture.disabled = !isShown;
  loading = null;
  show();
}

function step(by) {
  slider.valueAsNumber += by;
  show();
}

picture.addEventListener("load", arrived);
picture.addEventListener("error", arrived);
// Chromium's own coordinates are off under CSS zoom, which extensions apply. These never are.
picture.addEventListener("click", (event) => {
  event.preventDefault();
  if (!event.detail) return; // a key points at nothing
  const box = picture.getBoundingClientRect();
  const query = new URLSearchParams(new FormData(click));
  query.set("x", Math.floor((event.clientX - box.x) / box.width * picture.getAttribute("width")));
  query.set("y", Math.floor((event.clientY - box.y) / box.height * picture.getAttribute("height")));
  location.assign(`${click.action}?${query}`);
});
controls.addEventListener("input", show);
click.addEventListener("wheel", (event) => {
  if (event.ctrlKey || !event.deltaY) return; // zooming, or scrolling sideways
  event.preventDefault();
  rolled += event.deltaMode ? Math.sign(event.deltaY) * WHEEL_PX_PER_SLICE : event.deltaY;
  if (Math.abs(rolled) < WHEEL_PX_PER_SLICE) return;
  step(-Math.sign(rolled));
  rolled = 0;
}, { passive: false });
for (const link of document.querySelectorAll("[data-step]")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    step(Number(link.dataset.step));
  });
}
document.getElementById("show").hidden = true;
