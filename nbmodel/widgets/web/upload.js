// Sends the chosen files to Python a piece at a time, each after the last has been answered.

const PIECE = 1 << 21;
const HINT = "Folders that are named for classes give the accuracy.";

function render({ model, el }) {
  const row = el.appendChild(document.createElement("div"));
  row.className = "nbm-panel nbm-row nbm-body nbm-tight";
  const status = Object.assign(document.createElement("span"), { className: "nbm-hint", textContent: HINT });
  let answer;
  const onAnswer = (content) => answer?.(content);
  const send = (content, buffers) =>
    new Promise((resolve) => {
      answer = resolve;
      model.send(content, undefined, buffers);
    });

  async function upload(files) {
    await send({ kind: "begin" });
    for (const [place, file] of files.entries()) {
      status.textContent = `Uploading ${place + 1} of ${files.length}…`;
      for (let start = 0; start < file.size; start += PIECE) {
        const piece = await file.slice(start, start + PIECE).arrayBuffer();
        const { failed } = await send({ kind: "piece", name: file.webkitRelativePath || file.name }, [piece]);
        if (failed) return;
      }
    }
    await send({ kind: "end" });
  }

  for (const [label, webkitdirectory] of [["Upload photos or an .npz", false], ["Upload a folder", true]]) {
    const input = Object.assign(document.createElement("input"), { type: "file", multiple: true, hidden: true, webkitdirectory });
    const button = Object.assign(document.createElement("button"), { className: "nbm-button", textContent: label });
    button.onclick = () => input.click();
    input.onchange = async () => {
      const buttons = row.querySelectorAll("button");
      for (const each of buttons) each.disabled = true;
      try {
        if (input.files.length) await upload([...input.files]);
        status.textContent = HINT;
      } catch (error) {
        status.textContent = `The upload failed: ${error.message}`;
      }
      input.value = "";
      for (const each of buttons) each.disabled = false;
    };
    row.append(button, input);
  }
  row.append(status);
  model.on("msg:custom", onAnswer);
  return () => model.off("msg:custom", onAnswer);
}

export default { render };
