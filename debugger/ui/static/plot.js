// A Plotly figure that is updated in place. Unlike Streamlit's own, it reports clicks and zooms.
function loadPlotly() {
    window.plotlyLoaded ??= new Promise((onload, onerror) => {
        document.head.append(Object.assign(document.createElement('script'), { src: '/debugger/plotly.js', onload, onerror }));
    });
    return window.plotlyLoaded;
}

// It is not one of Plotly's shapes, because moving those redraws the figure.
function placeCursor(plot) {
    const { xaxis, yaxis } = plot._fullLayout;
    const left = plot.shown.cursor === null ? -1 : xaxis.d2p(plot.shown.cursor);
    plot.querySelector('.cursor').style.cssText = left < 0 || left > xaxis._length
        ? 'display: none'
        : `left: ${xaxis._offset + left}px; top: ${yaxis._offset}px; height: ${yaxis._length}px`;
}

function listen(plot) {
    plot.append(Object.assign(document.createElement('div'), { className: 'cursor' }));
    plot.on('plotly_afterplot', () => placeCursor(plot));
    plot.on('plotly_click', ({ points: [point] }) => plot.report('pick', point.customdata ?? point.x));
    plot.on('plotly_relayout', (change) => {
        if (Object.keys(change).some((key) => /^[xy]axis\d*\.(range|autorange)/.test(key))) {
            plot.report('zoom', { x: plot.layout.xaxis.range, y: plot.layout.yaxis.range });
        }
    });
    plot.on('plotly_doubleclick', () => plot.report('zoom', {}));
    new ResizeObserver(() => {
        const { width, height } = plot._fullLayout;
        if (plot.offsetParent && Math.abs(plot.clientWidth - width) + Math.abs(plot.clientHeight - height) > 2) {
            Plotly.Plots.resize(plot);
        }
    }).observe(plot);
}

async function draw(plot, data) {
    const first = !plot.shown;
    if (data.figure !== plot.shown?.figure) {
        const { data: traces, layout } = JSON.parse(data.figure);
        layout.font = { ...layout.font, family: getComputedStyle(plot).fontFamily };
        const config = { displayModeBar: false, showTips: false, doubleClick: data.zooms ? false : 'reset' };
        await Plotly.react(plot, traces, layout, config);
    }
    if (first) {
        listen(plot);
    }
    plot.shown = data;
    placeCursor(plot);
}

function enqueue(plot) {
    plot.queue = plot.queue.then(() => plot.isConnected && draw(plot, plot.wanted)).catch(console.error);
}

export default function ({ parentElement, data, setTriggerValue }) {
    if (!data.figure) {
        loadPlotly();
        return;
    }
    let plot = parentElement.querySelector('.plot');
    if (!plot) {
        plot = Object.assign(document.createElement('div'), { className: 'plot', role: 'figure', queue: loadPlotly() });
        parentElement.append(plot);
        new IntersectionObserver((entries) => {
            plot.inView = entries.at(-1).isIntersecting;
            if (plot.inView) {
                enqueue(plot);
            }
        }).observe(plot);
    }
    plot.style.height = data.height;
    plot.report = (event, value) => (event === 'pick' ? data.picks : data.zooms) && setTriggerValue(event, value);
    plot.setAttribute('aria-label', data.label);
    plot.wanted = data;
    if (plot.inView || !data.lazy) {
        enqueue(plot);
    }
}
