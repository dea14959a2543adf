// Runs inside Netron's page and turns it into a canvas for graph.js. It hooks private functions of the pinned version.

let scene = { labels: {}, marks: {} };
let onPick = () => {};
let drawnModel = null;
let host;

const started = new Promise((resolve) => {
    const preload = window.exports.preload;
    window.exports.preload = (done) => preload(async (value, error) => {
        if (!error) {
            quieten(window.exports.browser.Host.prototype, resolve);
            decorate(window.exports.view, await import(new URL('grapher.js', location.href)));
        }
        done(value, error);
    });
});

// As shipped, the host asks for consent, contacts outside hosts, and refuses to work after 180 days.
function quieten(prototype, onStart) {
    const environment = prototype.environment;
    prototype.environment = function (name) {
        return name === 'menu' || name === 'packaged' ? false : environment.call(this, name);
    };
    prototype.view = async function (view) {
        this._view = view;
    };
    prototype.start = async function () {
        host = this;
        onStart();
    };
    prototype.event = prototype.openURL = () => {};
    prototype.exception = (error) => console.error(error);
    // Taking the focus would scroll the page around the frame.
    document.getElementById('target').focus = () => {};
}

function after(prototype, name, hook) {
    const original = prototype[name];
    prototype[name] = function (...args) {
        const result = original.apply(this, args);
        hook.apply(this, args);
        return result;
    };
}

function decorate(view, grapher) {
    const own = (table, key) => (Object.hasOwn(table, key) ? table[key] : undefined);
    const markOf = (node) => own(scene.marks, node.name);

    for (const sidebar of ['Node', 'Connection', 'Tensor', 'Target']) {
        view.View.prototype[`show${sidebar}Properties`] = () => {};
    }
    view.ModelFactoryService.prototype.import = async () => {}; // it would fetch the readers of other formats
    after(view.Node.prototype, '_add', function (node) {
        const mark = markOf(node);
        const [title] = this.blocks[0]._entries;
        if (mark) {
            title.content = `${mark.sign} ${title.content}`;
        }
    });
    after(view.Node.prototype, 'build', function () {
        const mark = markOf(this.value);
        this.element.dataset.node = this.value.name;
        this.element.addEventListener('click', () => onPick(this.value.name), { capture: true });
        if (mark) {
            this.element.dataset.status = mark.status;
            this.element.style.setProperty('--tone', mark.colour);
        }
    });
    // Netron leaves out the shapes of scalars, and any that is longer than 16 characters.
    after(view.Value.prototype, 'build', function () {
        for (const edge of this._edges.filter((edge) => edge.value === this)) {
            edge.label = own(scene.labels, this.value.name) ?? edge.label;
        }
    });
    // Its angle brackets need a CJK font.
    after(grapher.Argument.prototype, 'build', function () {
        const shape = this.text.lastChild;
        shape.textContent = shape.textContent.replace('\u3008', ' \u27e8').replace('\u3009', '\u27e9').replaceAll('\u00d7', 'x');
    });
}

async function draw(next) {
    await started;
    const view = window.__view__;
    const moved = JSON.stringify([next.selected, next.region]) !== JSON.stringify([scene.selected, scene.region]);
    const redrawn = next.drawing !== drawnModel;
    scene = next;
    if (redrawn) {
        const { BinaryStream } = await import(new URL('base.js', location.href));
        const bytes = Uint8Array.from(atob(next.model), (character) => character.charCodeAt(0));
        await view.open(new window.exports.browser.Context(host, '', 'model.onnx', null, new BinaryStream(bytes)));
        drawnModel = next.drawing;
    }
    if (view.target && (moved || redrawn)) {
        const named = (names) => view.activeTarget.nodes.filter((node) => names.includes(node.name));
        const [element] = view.target.select([...new Set([...named([next.selected]), ...named(next.region)])]);
        if (element) {
            centre(element, redrawn ? 'instant' : 'smooth');
        }
    }
    document.documentElement.dataset.shown = next.selected ?? '';
}

function centre(element, behavior) {
    const frame = document.getElementById('target');
    const box = element.getBoundingClientRect();
    const left = box.x + box.width / 2 - frame.clientWidth / 2;
    frame.scrollBy({ left, top: box.y + box.height / 2 - frame.clientHeight / 2, behavior });
}

// Netron draws one model at a time, so scenes queue up, and one that is outdated by its turn is skipped.
let queue = Promise.resolve();
let latest;
window.showScene = (next, pick) => {
    onPick = pick;
    latest = next;
    queue = queue.then(() => next === latest && draw(next)).catch((error) => {
        console.error(error);
        window.exports.terminate(`Netron cannot draw this graph: ${error.message}`);
    });
};
