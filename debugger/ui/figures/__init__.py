"""Plotly figures. They know nothing of Streamlit."""
