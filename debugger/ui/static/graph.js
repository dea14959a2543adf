// Netron, in a frame that outlives Streamlit's reruns. netron_bridge.js is the other end.
export default function ({ parentElement, data, setTriggerValue }) {
    let frame = parentElement.querySelector('iframe');
    if (!frame) {
        frame = Object.assign(document.createElement('iframe'), {
            className: 'graph',
            title: data.title,
            src: '/debugger/netron/index.html',
        });
        frame.loaded = new Promise((resolve) => frame.addEventListener('load', resolve));
        parentElement.append(frame);
    }
    frame.style.height = `${data.height}px`;
    frame.loaded.then(() => frame.contentWindow?.showScene(data, (name) => setTriggerValue('pick', name)));
}
