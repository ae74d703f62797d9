// What a view needs of the notebook around it: the kernel's state, its cell's outputs, and saves.
// Only JupyterLab and Notebook lend their `kernel` and `context` to a widget.

// How long a save waits for a picture, by whether the kernel listens while a cell runs.
const SAVE_PATIENCE = { true: 30000, false: 3000 };

// Calls `changed` with "gone", "disconnected" or "". Returns the function that stops that.
function watchKernel(model, changed) {
  const { kernel } = model.widget_manager ?? {};
  const check = () => {
    const gone = kernel.isDisposed || /dead|restarting|terminating/.test(kernel.status);
    changed(gone ? "gone" : kernel.connectionStatus === "connected" ? "" : "disconnected");
  };
  const signals = kernel ? [kernel.statusChanged, kernel.connectionStatusChanged, kernel.disposed] : [];
  for (const signal of signals) signal?.connect(check);
  return () => signals.forEach((signal) => signal?.disconnect(check));
}

// A reloaded page no longer takes the kernel's updates to an output, so they are written into the
// notebook here. If the page is `late`, the file may be older than the output. False if it cannot.
function keepOutput(model, { cell: id, output, late, restore }) {
  const cells = [...(model.widget_manager?.context?.model?.cells ?? [])];
  const cell = cells.find((each) => each.id === id);
  if (!cell?.outputs) return false;
  const { key, request } = output.metadata.pgaslab_output;
  const { outputs } = cell;
  const tags = Array.from({ length: outputs.length }, (_, k) => outputs.get(k).metadata.pgaslab_output);
  const at = tags.findIndex((tag) => tag?.key === key);
  const text = ({ data }) => [data["text/html"], data["text/plain"]].flat().join("");
  if (at >= 0 && text(outputs.get(at)) !== text(output)) outputs.set(at, output);
  if (at < 0 && late && restore) {
    if (!tags.some((tag) => tag?.request === request)) outputs.clear();
    outputs.add(output);
  }
  return at >= 0 || Boolean(late && restore);
}

// Makes each save of the notebook wait for `prepare`. Returns the function that ends that.
function beforeSaves(model, prepare) {
  const { context } = model.widget_manager ?? {};
  if (!context?.save) return () => {};
  if (!context.pgaslabViews) {
    const [views, save] = [(context.pgaslabViews = new Set()), context.save.bind(context)];
    // The signal that a save has started cannot hold it up.
    context.save = () => Promise.allSettled([...views].map((each) => each())).then(() => save());
  }
  context.pgaslabViews.add(prepare);
  return () => context.pgaslabViews.delete(prepare);
}
