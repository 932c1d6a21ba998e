"""mmdet3d's own monocular models: on our data, and with radar ranging added."""
