"""Where the camera was, from outside its pictures: MAVLink, DJI subtitles and tables of positions."""
