// The browser's end of a live view. widget.py says why it takes over a picture.

const inflate = (bytes) =>
  new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
const decode = (bytes) => new TextDecoder().decode(bytes);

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
    const filters = new Filters((changes) => model.send({ kind: "pick", changes }));
    filters.node.hidden = model.get("fixed") || !figures.some(({ filtered }) => filtered);
    const node = element("div", "pgaslab-live", filters.node, ...panels.map((p) => p.node));
    const mount = { panels, filters, node };
    const drag = (on) => model.send({ kind: "drag", on });
    const ends = () => window.addEventListener("pointerup", () => drag(false), { once: true, capture: true });
    node.addEventListener("pointerdown", () => (drag(true), ends()), true);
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
          mount.filters.show(moment);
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
