source: ict   # ICT-FaceKit, which is downloaded (390 MB) and imported on its first use
