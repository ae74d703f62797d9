// What a page can do beside looking: the filters, a replay's player, and the address equation.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children); // Strings become text, never markup.
  return node;
}

function button(text, onclick) {
  return keepKeys(Object.assign(element("button", "pgaslab-button", text), { onclick }));
}

// JupyterLab would take a key that is pressed in an output for one of its own shortcuts.
function keepKeys(node) {
  node.dataset.lmSuppressShortcuts = "true";
  return node;
}

const FILTERS = { variable: "variable", op: "operation", pe: "PE", phase: "phase" };

class Filters {
  constructor(pick) {
    this.fields = {};
    const fields = Object.entries(FILTERS).map(([name, label]) => {
      const field = element(name === "phase" ? "input" : "select", "pgaslab-menu");
      const read = name === "pe" || name === "phase" ? (text) => Math.abs(parseInt(text)) : String;
      field.name = name;
      field.onchange = () => pick({ [name]: field.value === "" ? null : read(field.value) });
      field.ariaLabel = field.title = label;
      return (this.fields[name] = field);
    });
    Object.assign(this.fields.phase, { type: "number", min: 0, placeholder: "phase" });
    const none = { variable: null, op: null, pe: null, phase: null, window: null, zoom: null };
    this.clear = button("Show all", () => pick(none));
    this.node = keepKeys(element("div", "pgaslab-filters", ...fields, this.clear));
  }

  show({ focus, options }) {
    const text = JSON.stringify([focus, options]);
    if (text === this.shown) return;
    this.shown = text;
    for (const [name, field] of Object.entries(this.fields)) {
      if (options[name]) {
        const values = [...new Set([...options[name], focus[name]])].filter((v) => v !== null);
        const offers = values.map((v) => new Option(name === "pe" ? `PE ${v}` : v, v));
        field.replaceChildren(new Option(`any ${FILTERS[name]}`, ""), ...offers);
      }
      field.value = focus[name] ?? "";
    }
    const narrowed = focus.window || focus.zoom || Object.keys(FILTERS).some((k) => focus[k] !== null);
    this.clear.disabled = !narrowed;
  }
}

// It works from the frame alone, so that it goes on while the kernel is busy, and in a report.
class Player {
  constructor(show, rest) {
    Object.assign(this, { onstep: show, rest, steps: [], at: 0 });
    this.slider = Object.assign(element("input", ""), { type: "range", min: 0 });
    this.slider.ariaLabel = "transfer";
    this.slider.oninput = () => this.pause(+this.slider.value, false);
    this.slider.onchange = () => this.pause();
    this.toggle = button("Play", () => (this.timer ? this.pause() : this.play()));
    this.speed = element("select", "pgaslab-menu");
    this.speed.append(...[2, 10, 50].map((rate) => new Option(`${rate} a second`, rate)));
    this.count = element("span", "");
    this.caption = element("div", "pgaslab-caption");
    const [back, on] = [-1, 1].map((by) =>
      button(by < 0 ? "Back" : "Next", () => this.pause(this.at + by)),
    );
    const row = element("div", "", this.toggle, back, on, this.slider, this.count, this.speed);
    this.node = keepKeys(element("div", "pgaslab-player", row, this.caption));
    this.node.hidden = true;
  }

  load(steps, at) {
    this.steps = steps;
    this.node.hidden = !steps.length;
    this.slider.max = steps.length - 1;
    this.pause(at, false);
  }

  go(at) {
    if (!this.steps.length) return;
    this.slider.value = this.at = Math.max(0, Math.min(at, this.steps.length - 1));
    this.count.textContent = `${this.at + 1} of ${this.steps.length}`;
    this.caption.textContent = this.steps[this.at].caption;
    this.caption.style.borderColor = this.steps[this.at].colour;
    this.onstep();
  }

  play() {
    if (this.at === this.steps.length - 1) this.go(0);
    this.toggle.textContent = "Pause";
    const advance = () => {
      if (this.at === this.steps.length - 1 || !this.node.isConnected) return this.pause();
      this.go(this.at + 1);
      this.timer = setTimeout(advance, 1000 / this.speed.value);
    };
    this.timer = setTimeout(advance, 1000 / this.speed.value);
  }

  pause(at = this.at, tell = true) {
    this.timer = clearTimeout(this.timer);
    this.toggle.textContent = "Play";
    this.go(at);
    if (tell) this.rest(this.at);
  }
}

// The element that lies `share` of the way along a block. charts/heap.py has the same words.
function equation([name, start, size, shape, strides, remote, local, there, here], share) {
  const count = shape.reduce((a, b) => a * b, 1);
  const within = Math.max(Math.min(Math.floor(share * count), count - 1), 0) * size;
  const index = shape.map((extent, k) => Math.floor(within / strides[k]) % extent || 0);
  const [offset, hex] = [start + within, (address) => `0x${address.toString(16)}`];
  const plain = offset.toLocaleString("en-US");
  const sums =
    there === null || here === null
      ? [`heap_remote + ${plain}`]
      : [
          `${hex(there)} + (${hex(here + offset)} - ${hex(here)})`,
          `${hex(there)} + ${plain} = ${hex(there + offset)}`,
        ];
  return [
    `PE ${local} finds ${name}${shape.length ? `[${index.join(", ")}]` : ""} of PE ${remote} at`,
    "addr_remote = heap_remote + (addr_local - heap_local)",
    ...sums.map((sum) => `  = ${sum}`),
  ].join("\n");
}
