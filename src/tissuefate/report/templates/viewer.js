// NiiVue shows one colour volume, which is painted here with the same scales as the static figures.
(async () => {
  if (!window.niivue || !window.DecompressionStream || !document.createElement("canvas").getContext("webgl2")) return;
  const element = (name) => document.getElementById(`viewer-${name}`);
  const data = JSON.parse(element("data").textContent);
  const [nx, ny, nz] = data.size, [dx, dy, dz] = data.spacing, NOT_MEASURED = -32768;

  const unpack = (text) => {
    const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  };
  const bits = new Uint8Array(await unpack(data.bits));
  for (const layer of Object.values(data.layers)) {
    const stored = new Int16Array(await unpack(layer.values));
    layer.values = new Float32Array(bits.length).fill(NaN);
    for (let voxel = 0, next = 0; voxel < bits.length; voxel++) {
      const count = bits[voxel] ? stored[next++] : NOT_MEASURED;
      if (count !== NOT_MEASURED) layer.values[voxel] = count / 10 ** layer.decimals;
    }
  }

  const colourOf = ({ low, high, colours }, value) => {
    const place = Math.min(Math.max((value - low) / (high - low), 0), 0.9999) * (colours.length - 1);
    const stop = Math.floor(place);
    return colours[stop].map((channel, n) => channel + (colours[stop + 1][n] - channel) * (place - stop));
  };
  const paint = (rgba) => {
    const layer = data.layers[element("layer").value];
    const chances = Object.keys(data.layers).filter((name) => name.startsWith("p_") && element(name).checked);
    const regions = data.regions.map((region, n) => ({ ...region, bit: 2 << n })).filter((r) => element(r.name).checked);
    const blend = (voxel, colour, share) =>
      colour.forEach((channel, n) => (rgba[4 * voxel + n] += share * (channel - rgba[4 * voxel + n])));
    for (let voxel = 0; voxel < bits.length; voxel++) {
      if (!bits[voxel]) continue;
      rgba.set([...(isNaN(layer.values[voxel]) ? [128, 128, 128] : colourOf(layer, layer.values[voxel])), 255], 4 * voxel);
      for (const name of chances) {
        const chance = data.layers[name], share = chance.values[voxel] / chance.high;
        if (share > 0.05) blend(voxel, colourOf(chance, chance.values[voxel]), Math.min(0.85, 2 * share));
      }
      for (const { bit, colour } of regions) {
        if (!(bits[voxel] & bit)) continue;
        const isInner = bits[voxel - 1] & bits[voxel + 1] & bits[voxel - nx] & bits[voxel + nx] & bit;
        blend(voxel, colour, !isInner ? 1 : element("layer").selectedIndex || chances.length ? 0 : 0.25);
      }
    }
    element("scale").replaceChildren(
      ...[layer, ...chances.map((name) => data.layers[name])].map(({ label, low, high, unit, colours }) => {
        const line = document.createElement("div"), bar = document.createElement("i");
        bar.className = "bar";
        bar.style.cssText = `width: 110px; background: linear-gradient(to right, ${colours.map((c) => `rgb(${c})`)})`;
        line.append(`${label} ${low}`, bar, `${high} ${unit}`);
        return line;
      }),
    );
    return rgba;
  };

  document.getElementById("viewer").hidden = false;
  const viewer = new niivue.Niivue({
    isRadiologicalConvention: true,
    sliceType: niivue.SLICE_TYPE.AXIAL,
    isOrientationTextVisible: false,
    isNearestInterpolation: true,
    crosshairWidth: 0,
    dragAndDropEnabled: false,
    dragMode: niivue.DRAG_MODE.pan,
    viewModeHotKey: "",
    loadingText: "",
    logLevel: "error",
  });
  await viewer.attachToCanvas(element("canvas"));
  const affine = [-dx, 0, 0, 0, 0, -dy, 0, 0, 0, 0, dz, 0, 0, 0, 0, 1], RGBA = 2304;
  const file = niivue.NVImage.createNiftiArray([nx, ny, nz], [dx, dy, dz], affine, RGBA, paint(new Uint8Array(4 * bits.length)));
  await viewer.loadFromArrayBuffer(file.buffer, "brain.nii");

  const sliceNow = () => Math.min(Math.floor(viewer.scene.crosshairPos[2] * nz), nz - 1);
  let pointer = null;
  const readOut = () => {
    element("number").value = element("slice").value = sliceNow() + 1;
    // NiiVue counts from the patient's left and back, and the arrays from the right and front.
    const [x, y] = pointer ? viewer.canvasPos2frac(pointer) : [-1, -1];
    const voxel = x < 0 ? -1 : (sliceNow() * ny + Math.floor((1 - y) * ny)) * nx + Math.floor((1 - x) * nx);
    const rows = Object.values(data.layers).map(({ label, values, decimals, unit }) => [
      label,
      !bits[voxel] ? "" : isNaN(values[voxel]) ? "not measured" : `${values[voxel].toFixed(Math.max(decimals, 0))} ${unit}`,
    ]);
    rows.push(["Region", data.regions.filter((_, n) => bits[voxel] & (2 << n)).map((region) => region.name).join(", ")]);
    element("values").replaceChildren();
    for (const cells of rows) {
      const row = element("values").insertRow();
      cells.forEach((text) => (row.insertCell().textContent = text));
    }
  };
  const goTo = (slice) => {
    viewer.scene.crosshairPos[2] = (Math.min(Math.max(slice, 0), nz - 1) + 0.5) / nz;
    viewer.drawScene();
    readOut();
  };
  const screen = element("canvas").parentElement;
  screen.addEventListener("wheel", (event) => {
    event.preventDefault();
    event.stopPropagation();
    goTo(sliceNow() - Math.sign(event.deltaY));
  }, { capture: true, passive: false });
  screen.addEventListener("pointermove", (event) => {
    const scale = element("canvas").width / element("canvas").clientWidth;
    pointer = [event.offsetX * scale, event.offsetY * scale];
    readOut();
  });
  element("slice").addEventListener("input", () => goTo(element("slice").value - 1));
  for (const control of document.querySelectorAll("#viewer select, #viewer [type=checkbox]")) {
    control.addEventListener("change", () => {
      paint(viewer.volumes[0].img);
      viewer.updateGLVolume();
    });
  }
  goTo(data.first);
  document.getElementById("viewer").dataset.ready = "true";
})();
