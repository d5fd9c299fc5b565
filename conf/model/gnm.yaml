source: gnm   # GNM Head 3.0, which is downloaded and imported on its first use
