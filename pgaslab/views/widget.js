// The browser's end of a live view. widget.py says why it takes over a picture.

const inflate = (bytes) =>
  new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
const decode = (bytes) => new TextDecoder().decode(bytes);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children); // Strings become text, never markup.
  return node;
}

// All views on a page share one BokehJS.
function library(version) {
  const libraries = (window.pgaslabBokeh ??= {});
  const entry = (libraries[version] ??= { asked: -Infinity });
  entry.ready ??= new Promise((resolve) => (entry.resolve = resolve));
  entry.install ??= async (bytes) => {
    if (entry.installed) return;
    entry.installed = true;
    const own = {};
    new Function(decode(await inflate(bytes))).call(own);
    // Without this mark, the fuller BokehJS of a user's output_notebook() can take the global.
    delete own.Bokeh.__bokeh__;
    window.Bokeh ??= own.Bokeh;
    entry.resolve(own.Bokeh);
  };
  return entry;
}

async function unpack(bytes) {
  const buffer = await inflate(bytes);
  const length = new DataView(buffer).getUint32(0, true);
  const moment = JSON.parse(decode(new Uint8Array(buffer, 8, length)));
  for (const frame of moment.frames)
    for (const columns of Object.values(frame.layers))
      for (const [name, column] of Object.entries(columns))
        if (!Array.isArray(column))
          columns[name] = new Float64Array(buffer, 8 + length + 8 * column.at, column.length);
  return moment;
}

function ink(node) {
  const light = document.body.dataset.jpThemeLight;
  const dark = light ? light === "false" : getComputedStyle(node).color.match(/[\d.]+/g)?.[1] > 140;
  return dark ? "#e6e6e6" : "#212121";
}

function swatch({ label, colours, shape, alpha }) {
  const mark = element("span", `pgaslab-mark pgaslab-${shape}`);
  const stops = colours.map((c, k) => `${c} 0 ${(100 * (k + 1)) / colours.length}%`);
  mark.style.cssText = `color:${colours[0]};opacity:${alpha}`;
  if (shape === "box")
    mark.style.cssText += `;background:linear-gradient(90deg,${stops});min-width:${6 * colours.length}px`;
  return element("span", "pgaslab-key", mark, label);
}

// One chart: its words in HTML, which wraps and follows the theme, around its Bokeh figure.
class Panel {
  constructor(blueprint, model) {
    this.model = model;
    this.shown = {};
    this.title = element("span", "pgaslab-title");
    this.menu = element("select", "pgaslab-menu");
    this.menu.title = "The array to show";
    this.menu.onchange = () => model.send({ kind: "choose", choice: this.menu.value || null });
    this.status = element("span", "pgaslab-status");
    this.progress = element("progress", "");
    for (const part of ["summary", "legend", "sliders", "plot", "notes"])
      this[part] = element("div", `pgaslab-${part}`);
    const head = element("div", "pgaslab-head", this.title, this.menu, this.progress, this.status);
    const kind = `pgaslab-panel pgaslab-${blueprint.name}${blueprint.wide ? " pgaslab-wide" : ""}`;
    const parts = [this.summary, this.legend, this.sliders, this.plot, this.notes];
    this.node = element("section", kind, head, ...parts);
  }

  async embed(Bokeh, item) {
    this.views = await Bokeh.embed.embed_item(structuredClone(item), this.plot);
    [this.view] = this.views;
    this.figure = this.view.model;
    this.document = this.figure.document;
    this.node.bokehDocument = this.document;
    this.dispose = () => {
      this.views.clear();
      this.document.clear();
      Bokeh.documents.splice(Bokeh.documents.indexOf(this.document), 1);
    };
    const { x_range, y_range, properties } = this.figure;
    for (const change of [x_range.change, y_range.change, properties.inner_width.change])
      change.connect(() => this.label());
    for (const range of [x_range, y_range]) range.change.connect(() => this.refine());
  }

  // A frame with a subject is binned, so the kernel draws it again once a zoom has come to rest.
  refine() {
    clearTimeout(this.resting);
    this.resting = setTimeout(() => {
      const { x_range: x, y_range: y } = this.figure;
      const moved = [x, y].some((r) => r.start !== r.reset_start || r.end !== r.reset_end);
      const to = moved && this.frame.subject !== null ? [x.start, x.end, y.start, y.end] : null;
      if (to || this.zoomed) this.model.send({ kind: "zoom", to });
      this.zoomed = Boolean(to);
    }, 120);
  }

  // The sliders are made once for each subject, so that a frame never moves one that is in hand.
  slide({ sliders, subject }) {
    const send = (to) => this.model.send({ kind: "slide", subject, to });
    const inputs = sliders.map(({ name, stops, at }) => {
      const input = element("input", "");
      Object.assign(input, { type: "range", name, max: stops.length - 1, value: stops.indexOf(at) });
      input.oninput = () =>
        send(Object.fromEntries(sliders.map((s, k) => [s.name, s.stops[inputs[k].value]])));
      return input;
    });
    const labels = sliders.map(({ name }, k) => element("label", "", name, inputs[k], element("output", "")));
    const back = element("button", "pgaslab-menu", "real layout");
    back.onclick = () => send({});
    this.sliders.replaceChildren(...(sliders.length ? ["Preview:", ...labels, back] : []));
    this.stand = (now) =>
      now.forEach(({ stops, at }, k) => {
        labels[k].lastChild.textContent = at;
        if (!inputs[k].matches(":active")) inputs[k].value = stops.indexOf(at);
      });
  }

  // Touching only what has changed keeps a zoom, a selection and an open menu.
  update(name, value, apply) {
    const text = JSON.stringify(value);
    if (this.shown[name] !== text) apply(value);
    this.shown[name] = text;
  }

  show(frame, { status, choice }) {
    this.frame = frame;
    this.update("title", frame.title, (text) => (this.title.textContent = text));
    this.update("summary", frame.summary, (text) => (this.summary.textContent = text));
    this.update("status", status, (text) => (this.status.textContent = this.status.dataset.is = text));
    this.update("legend", frame.legend, (keys) => this.legend.replaceChildren(...keys.map(swatch)));
    this.update("notes", frame.notes, (notes) =>
      this.notes.replaceChildren(...notes.map((note) => element("div", "", note))),
    );
    this.update("menu", [frame.choices, choice], () => {
      const names = new Set(choice ? [...frame.choices, choice] : frame.choices);
      const options = [...names].map((name) => new Option(name, name));
      this.menu.replaceChildren(new Option("busiest array", ""), ...options);
      this.menu.value = choice ?? "";
      this.menu.hidden = frame.choices.length === 0;
    });
    this.update("subject", frame.subject, () => this.slide(frame));
    this.update("sliders", [frame.subject, frame.sliders], () => this.stand(frame.sliders));
    this.progress.hidden = frame.progress === null;
    this.progress.value = frame.progress ?? 0;
    this.plot.hidden = frame.empty;
    this.update("height", frame.height, (height) => (this.figure.height = height + 55));
    this.aim("x", frame.x, this.figure.x_range, this.figure.below[0]);
    this.aim("y", frame.y, this.figure.y_range, this.figure.left[0]);
    for (const [name, columns] of Object.entries(frame.layers))
      if (!columns.text) this.document.get_model_by_name(name).data = columns;
    this.label();
  }

  aim(name, { label, start, end, ticks }, range, axis) {
    this.update(`${name} label`, label, () => (axis.axis_label = label));
    this.update(`${name} range`, [start, end], () =>
      range.setv({ start, end, reset_start: start, reset_end: end }),
    );
    if ("ticks" in axis.ticker)
      this.update(`${name} ticks`, ticks, () => {
        axis.ticker.ticks = ticks.map(([at]) => at);
        axis.major_label_overrides = new Map(ticks);
      });
  }

  // Only the page knows how much room a label has, and zooming in gives it more.
  label() {
    const { x_range, y_range } = this.figure;
    const { width, height } = this.view.frame.bbox;
    const across = width / Math.abs(x_range.end - x_range.start);
    const down = height / Math.abs(y_range.end - y_range.start);
    const [wide, tall] = this.model.get("letter");
    for (const [name, columns] of Object.entries(this.frame?.layers ?? {})) {
      const fits = (text, k) =>
        columns.width[k] * across >= text.length * wide && columns.height[k] * down >= tall;
      const text = columns.text?.map((text, k) => (fits(text, k) ? text : ""));
      if (text) this.document.get_model_by_name(name).data = { ...columns, text };
    }
  }

  theme() {
    this.update("ink", ink(this.node), (colour) => {
      for (const axis of [this.figure.below[0], this.figure.left[0]])
        axis.setv({ major_label_text_color: colour, axis_label_text_color: colour });
    });
  }
}

function initialize({ model }) {
  const bokeh = library(model.get("version"));
  const slots = document.getElementsByClassName(model.get("slot"));
  const mounts = new Set();
  let figures, bytes, moment, unpacked, sweeper;
  let [busy, again, closed] = [false, false, false];

  function unmount(mount) {
    mounts.delete(mount);
    mount.node.parentElement?.classList.remove("pgaslab-taken");
    mount.node.remove();
    for (const panel of mount.panels) panel.dispose?.();
  }

  // A new picture replaces its element. Moving the figures across at once avoids a flicker.
  function adopt() {
    const vacant = [];
    for (const slot of slots) {
      if ([...mounts].some(({ node }) => node.parentElement === slot)) continue;
      const spare = [...mounts].find(({ node }) => !node.isConnected);
      if (!spare) vacant.push(slot);
      else {
        spare.node.parentElement?.classList.remove("pgaslab-taken");
        slot.append(spare.node);
        slot.classList.add("pgaslab-taken");
      }
    }
    return vacant;
  }

  async function mountIn(slot) {
    const panels = figures.map((blueprint) => new Panel(blueprint, model));
    const mount = { panels, node: element("div", "pgaslab-live", ...panels.map((p) => p.node)) };
    const Bokeh = await bokeh.ready;
    mounts.add(mount);
    slot.append(mount.node);
    slot.classList.add("pgaslab-taken");
    try {
      for (const [k, panel] of panels.entries()) await panel.embed(Bokeh, figures[k].item);
    } catch (error) {
      unmount(mount);
      closed = true; // The picture stays, and goes on refreshing.
      throw error;
    }
  }

  // One pass at a time, on the newest frames: a slow page skips frames and never queues them.
  async function draw() {
    again = true;
    if (busy || !figures || !bytes) return;
    busy = true;
    try {
      while (again && !closed) {
        again = false;
        if (slots.length && unpacked !== bytes) moment = await unpack((unpacked = bytes));
        for (const slot of moment ? adopt() : []) await mountIn(slot);
        for (const mount of mounts) {
          if (mount.moment !== moment)
            mount.panels.forEach((panel, k) => panel.show(moment.frames[k], moment));
          mount.moment = moment;
          for (const panel of mount.panels) panel.theme();
        }
        await new Promise(requestAnimationFrame);
      }
    } finally {
      busy = false;
      if (closed) [...mounts].forEach(unmount);
    }
  }

  // An output that was cleared, or scrolled far away, gives its figures up after a while.
  function sweep() {
    sweeper = undefined;
    if (!busy) [...mounts].filter(({ node }) => !node.isConnected).forEach(unmount);
  }

  const page = new MutationObserver(() => {
    if (adopt().length || (slots.length && unpacked !== bytes)) draw();
    if ([...mounts].some(({ node }) => !node.isConnected)) sweeper ??= setTimeout(sweep, 2000);
  });
  page.observe(document.body, { childList: true, subtree: true });
  const themes = new MutationObserver(draw);
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-light", "class"] });

  model.on("msg:custom", ({ kind }, [buffer]) => {
    if (kind === "bokeh") bokeh.install(buffer);
    if (kind === "figures") figures ??= JSON.parse(decode(buffer));
    if (kind === "frames") {
      bytes = buffer;
      if (!bokeh.installed && performance.now() - bokeh.asked > 5000) {
        bokeh.asked = performance.now();
        model.send({ kind: "bokeh" });
      }
    }
    draw();
  });
  // A model is not ready to send until this function has returned.
  setTimeout(() => model.send({ kind: "hello" }));

  const close = () => {
    closed = true;
    page.disconnect();
    themes.disconnect();
    if (!busy) [...mounts].forEach(unmount);
  };
  model.on("comm:close", close);
  model.on("comm_live_update", () => bytes && close()); // The kernel has been restarted.
  return close;
}

export default { initialize };
