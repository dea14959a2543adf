"""`streamlit run app.py` serves the same app as `onnx-debugger app`."""

import streamlit as st

from onnx_debugger.ui.server import app_arguments

app = st.App(**app_arguments())
